"""Why a Pod has no node. Start at reasons.py."""
