"""What goes wrong. Each fault is a generator: it begins, yields what it hit, and is resumed to end."""
