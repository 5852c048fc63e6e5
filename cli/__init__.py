"""One file or folder per command, and what they share. Private: the command line is the interface."""
