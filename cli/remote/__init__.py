"""`cluster:` as a FILE: the history that a release of the chart keeps. Start at history.py."""
