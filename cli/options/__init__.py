"""No command: the options that commands share, and how their values are read."""
