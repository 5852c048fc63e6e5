"""What happens to a fleet that is being deleted. `delete_fleet.py` has the order."""
