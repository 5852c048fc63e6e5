"""`fleetlog record` logs any cluster. Start at command.py."""
