"""The checks that the scheduler makes of each node, one to a file."""
