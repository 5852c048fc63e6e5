"""Prose for `explain` and `why`, wrapped to be read and pasted."""

import textwrap

from fleetlog.cli.output import print_line
from fleetlog.cli.text import one_line

_WIDTH = 100
_LONGEST = 2000  # Characters. JSON output has all of a longer text.


def print_wrapped(text: str, lead: str = "", *, bold: bool = False) -> None:
    """`lead` begins the first line, and its width indents the others."""
    text = one_line(text if len(text) <= _LONGEST else f"{text[:_LONGEST]} ...")
    wrapper = textwrap.TextWrapper(
        _WIDTH, lead, " " * len(lead), break_long_words=False, break_on_hyphens=False
    )
    for line in wrapper.wrap(text):
        print_line(line, bold=bold)
