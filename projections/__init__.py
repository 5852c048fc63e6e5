"""What is true at a log position: folds over records, with no I/O. Private."""
