"""What would place a Pod (D7). The checks propose remedies, and search.py tries them."""
