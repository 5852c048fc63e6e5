"""Finds the messages in pasted text: kubectl describe or events, YAML, JSON, logs, chat and mail."""

import re
from collections.abc import Iterator
from itertools import pairwise

from fleetlog.projections.diagnosis.messages.clause_wordings import squeezed

_ESCAPE = re.compile(r"\\{1,8}(?:u([0-9a-fA-F]{4})|([nrt\"'/]))")
_COLOUR = re.compile(r"\x1b\[[0-9;]{0,20}m")
_ENTITIES = {"&quot;": '"', "&#34;": '"', "&#39;": "'", "&gt;": ">", "&lt;": "<", "''": "'"}
_TYPOGRAPHY = str.maketrans("\u2018\u2019\u201c\u201d\u2502\ufeff\u200b", "''\"\"|  ")
_COMMENTED_INDENT = re.compile(r"^#(?=  )", re.M)  # One space after it makes a prompt.
_MARGIN = " \t>|`"
_EVENT_ROW = re.compile(r"(?<!\w)(?:Normal|Warning)[ \t|]{1,80}[A-Z][A-Za-z]{3,40}[ \t|]")
_FIELD = re.compile(
    r'[A-Z][\w -]{0,40}:(?:  |\t|$)|"\w{1,60}": '  # Of `kubectl describe`, and of JSON.
    r"|(?:- )?(?:[a-z]{1,20}[A-Z]\w{1,40}|message|note|reason|status|type|kind|metadata|source|phase):(?: |$)"
)
_LOG_LINE = re.compile(r"[IWEF]\d{4} \d\d:|\d{4}-\d\d-\d\d[T ]|[$#%] |\{\"|[{}\[\]],?$|---")
_TALLY = re.compile(r"0/\d+ nodes")
_JSON_MESSAGE = re.compile(r'"(?:message|note|error|err)": ?"((?:[^"\\\n]|\\.)*+)')
_LABEL = re.compile(r"(?:- )?(?:[Mm]essage|[Nn]ote):\s+(?:[>|][-+]?\s)?")
_COLUMN_GAP = re.compile(r"\t|  ")
_AGE_COLUMNS = 200  # An Event's age, source and object lie within this many characters of its reason.


def messages_in(text: str) -> list[str]:
    """Each distinct candidate on one line, in the order of its last occurrence. Most are not messages."""
    text = _COMMENTED_INDENT.sub(" ", _COLOUR.sub("", text)).translate(_TYPOGRAPHY)
    for spelled, meant in _ENTITIES.items():
        text = text.replace(spelled, meant)
    found = [_unescaped(value) for value in _JSON_MESSAGE.findall(text) if value]
    found += [_message(_joined(lines)) for lines in _paragraphs(_unescaped(_JSON_MESSAGE.sub("\n\n", text)))]
    latest_first = dict.fromkeys(" ".join(message.split()) for message in reversed(found))
    return [message for message in reversed(latest_first) if message]


def _unescaped(text: str) -> str:
    def character(found: re.Match[str]) -> str:
        if found[1]:
            return chr(int(found[1], 16))
        return {"n": "\n", "r": "", "t": "\t"}.get(found[2], found[2])

    # JSON spells a character outside the basic plane as two halves, and a half cannot be printed.
    return _ESCAPE.sub(character, text).encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def _paragraphs(text: str) -> Iterator[list[str]]:
    lines: list[str] = []
    for line in text.splitlines():
        content = line.strip(_MARGIN)
        if lines and (not content or _begins_anew(content, lines)):
            yield lines
            lines = []
        if content:
            lines.append(line)
    if lines:
        yield lines


def _begins_anew(line: str, before: list[str]) -> bool:
    if _TALLY.match(line):
        return not squeezed("".join(before[-2:])).endswith("preemption")
    return bool(_EVENT_ROW.search(line) or _LOG_LINE.match(line) or _FIELD.match(line))


def _joined(lines: list[str]) -> str:
    """A terminal fills each line and breaks within words; everything else breaks between them."""
    full = {len(line) for line in lines[:-1]}
    filled = len(full) == 1 and len(lines[-1]) <= max(full)
    if filled and not any(line.startswith(("  ", ">", "|")) for line in lines[1:]):
        split_number = any(a[-1].isdigit() and b[0].isdigit() for a, b in pairwise(lines))
        if len(lines) > 3 or split_number or (max(full) >= 80 and max(full) % 10 == 0):
            return "".join(lines)
    return " ".join(line.strip(_MARGIN + "\\") for line in lines)


def _message(paragraph: str) -> str:
    """Without the columns or the field name before it."""
    if row := _EVENT_ROW.search(paragraph):
        columns, rest = paragraph[row.end() :][:_AGE_COLUMNS], paragraph[row.end() :][_AGE_COLUMNS:]
        cells = [cell.strip() for cell in _COLUMN_GAP.split(columns) if cell.strip()]
        start = next(
            (cell for cell in cells if " " in cell and not re.match(r"\d+[smhd]|<|kubelet,", cell)), ""
        )
        return columns[columns.find(start) :] + rest
    label = _LABEL.match(paragraph)
    message = paragraph[label.end() if label else 0 :].strip()
    return message[1:].removesuffix(message[0]) if message.startswith(("'", '"')) else message
