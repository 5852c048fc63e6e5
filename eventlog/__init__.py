"""What happened: typed records, where they are stored, and how they are captured. Private."""
