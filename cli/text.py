"""Makes text from a cluster or a file safe to print. Everything bound for a terminal passes through here."""

import re

import click

_ESCAPE_SEQUENCE = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]|\x1b\][^\x07\x1b]*(?:\x07|\x1b\\)")
# Controls other than newline, what reorders or breaks a line, and what cannot be encoded.
_UNPRINTABLE = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    return _UNPRINTABLE.sub(" ", _ESCAPE_SEQUENCE.sub("", text))


def one_line(text: str) -> str:
    """For a field, whose newlines could pass for further rows."""
    return printable(text).replace("\n", " ")


def printable_json(text: str) -> str:
    """The same JSON value, with the characters that `printable` would drop written as escapes."""
    return _UNPRINTABLE.sub(lambda found: f"\\u{ord(found[0]):04x}", text)


def tell(message: str) -> None:
    """Progress, a warning or an error. Standard output is for results."""
    click.echo(printable(message), err=True)
