"""`fleetlog run` is the controller. Start at command.py."""
