"""Why a Pod that has a node has not started (D2). Start at causes.py."""
