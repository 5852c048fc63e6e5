"""What to do about it: pure rules, and the shell that carries them out. Private."""
