"""Counts, as every message writes them. `explain` must start quickly, so this imports nothing."""


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
