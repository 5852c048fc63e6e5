"""`fleetlog status` shows how a workload stands. Start at command.py."""
