"""Why a Pod is Pending, and what would place it. Start reading at `diagnose.py`."""
