"""The loop, the executor and the Lease: the only way out."""
