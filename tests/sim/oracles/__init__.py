"""What must hold in every run. They share no code with the rules, and never read a projection."""
