"""One file or folder per command. Private: the command line is the interface."""
