"""`fleetlog timeline` draws members over time. Start at command.py."""
