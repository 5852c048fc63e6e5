"""One file per command. Private: the command line is the interface."""
