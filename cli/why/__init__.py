"""`fleetlog why` says why a Pod is Pending. Start at command.py."""
