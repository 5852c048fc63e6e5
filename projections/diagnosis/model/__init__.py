"""The cluster as the scheduler sees it. Start at world.py."""
