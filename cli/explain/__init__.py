"""`fleetlog explain` reads a pasted message. Start at command.py."""
