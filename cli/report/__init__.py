"""`fleetlog report` writes an incident page. Start at command.py."""
