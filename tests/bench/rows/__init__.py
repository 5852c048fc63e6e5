"""One module per row. Each has `measure(effort: Effort) -> Iterator[Figure]`, and is found by its name."""
