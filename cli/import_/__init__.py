"""`fleetlog import` turns dumps into a log. Start at command.py."""
