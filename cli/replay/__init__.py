"""`fleetlog replay` verifies, shadows or questions a log. Start at command.py."""
