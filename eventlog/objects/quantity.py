"""Kubernetes resource quantities, such as `250m`, `1.5Gi` and `1e3`, as exact numbers."""

import math
import re
from fractions import Fraction
from functools import lru_cache

_MAX_LENGTH = 64
_MAX_MAGNITUDE = 2**63 - 1
_NANOS = 10**9

_DECIMAL_POWERS = {"n": -9, "u": -6, "m": -3, "": 0, "k": 3, "M": 6, "G": 9, "T": 12, "P": 15, "E": 18}
_BINARY_POWERS = {"Ki": 10, "Mi": 20, "Gi": 30, "Ti": 40, "Pi": 50, "Ei": 60}

# Three exponent digits are past both ends of the range, and keep `1e999999999` from being computed.
_SYNTAX = re.compile(
    r"(?P<sign>[+-]?)(?P<number>[0-9]+\.?[0-9]*|\.[0-9]+)"
    r"(?:[eE](?P<exponent>[+-]?[0-9]{1,3})|(?P<suffix>[KMGTPE]i|[numkMGTPE]?))"
)


@lru_cache(maxsize=4096)
def parse_quantity(text: str) -> Fraction:
    """The value in base units (cores, bytes), rounded away from zero to 1n as Kubernetes does.

    Raises ValueError for anything else, and for a magnitude above 2^63 - 1.
    """
    if len(text) > _MAX_LENGTH:
        raise ValueError(f"a quantity has at most {_MAX_LENGTH} characters, not {len(text)}")
    parts = _SYNTAX.fullmatch(text)
    if parts is None:
        raise ValueError(f"{text!r} is not a quantity such as 250m, 2 or 1.5Gi")
    magnitude = Fraction(parts["number"]) * _scale(parts["exponent"], parts["suffix"])
    if magnitude > _MAX_MAGNITUDE:
        raise ValueError(f"{text!r} is above 2^63 - 1, the largest quantity")
    rounded = Fraction(math.ceil(magnitude * _NANOS), _NANOS)
    return -rounded if parts["sign"] == "-" else rounded


def _scale(exponent: str | None, suffix: str) -> Fraction:
    if exponent is not None:
        return Fraction(10) ** int(exponent)
    if suffix in _BINARY_POWERS:
        return Fraction(2) ** _BINARY_POWERS[suffix]
    return Fraction(10) ** _DECIMAL_POWERS[suffix]
