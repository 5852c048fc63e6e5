"""Each member's health, schedule and disk over time. Start at chart.py, then fold.py."""
