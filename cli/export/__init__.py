"""`fleetlog export` copies a log to a recording. Start at command.py."""
