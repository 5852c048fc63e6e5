"""A cluster in memory, on a virtual clock, with the real controller connected to it."""
