"""Create a fleet's objects and repair their drift."""
