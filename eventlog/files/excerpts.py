"""Picks the lines of a log that bear on a name, without decoding the rest.

It is a scan, because an index would cost every append time and space. A line that is passed over is
checked only for the zero bytes that a damaged block leaves. One that is not as we write it is picked.
"""

import re
from collections.abc import Collection, Iterator, Sequence

# Group 1 is the time. Group 2 is the start of a record that matters only if it mentions a name.
_HEAD = re.compile(
    rb'\{"position":\d+,"at":"([^"]*)","record":\{"type":"('
    rb'(?:observed","object|deleted","ref)":\{"kind":"(?:Pod|Event|CelldFleet|Deployment|ReplicaSet)"'
    rb'|(?:decided|acted|confirmed|sampled)","fleet":"[^"/]+/[^"/]+"'
    rb'|tick"|checkpoint")?'
)
_BREAK = (b'started"', b'interrupted","kind":"Pod"')
_NOT_FROM_A_WATCH = re.compile(rb'("source":"\w+"|"inferred":true)\}\}$')
_LITERAL = re.compile(r"[a-z0-9.-]{0,253}")  # Means itself in JSON and to GLOB.

# SQLite passes over rows several times as fast. This keeps all that `of` would pick, unless one is a break.
# GLOB is faster than instr(), and stops at a zero byte.
_SIEVE = """
    time > '{until}' OR type IS NOT 'checkpoint' AND (
        kind NOT IN ('Pod', 'Event') OR name = '' OR (body GLOB '*}}') IS NOT 1 OR {mentions}
    )
    OR position IN (?2, (
        SELECT position FROM records WHERE position > ?1 AND position <= ?2 AND kind = 'Pod' AND name != ''
            AND body NOT GLOB '*"source":"*"}}' AND body NOT GLOB '*"inferred":true}}'
        ORDER BY position DESC LIMIT 1
    ))
"""


class Excerpt:
    def __init__(self, words: Collection[str], until: str, *, only_pods: bool) -> None:
        """`until` is a stored time. A word counts up to its first character that no name can have."""
        self.words = [match[0].encode() for word in words if (match := _LITERAL.match(word))]
        self.only_pods = only_pods
        self._until = until.encode()
        mentions = " OR ".join(f"body GLOB '*{word.decode()}*'" for word in self.words)
        self.sieve = _SIEVE.format(until=until, mentions=mentions)  # For the rows after ?1, up to ?2.

    def mentioned_in(self, text: bytes) -> bool:
        return any(map(text.__contains__, self.words))

    def of(self, lines: Sequence[bytes]) -> Iterator[bytes]:
        """Of some lines that follow each other. A line that is too late is picked, to end the reading."""
        picked: set[int] = set()
        for index, line in enumerate(lines):
            head = _HEAD.match(line)
            if head is None or head[1] > self._until or 0 in line:
                picked.add(index)
            elif self.only_pods:
                if _is_about_a_pod(head) and self.mentioned_in(line):
                    picked.add(index)
            elif head[2] is None:
                picked.add(index)
                if is_a_break(line):
                    picked.update(_last_heard(lines, index))
            elif head[2] != b'checkpoint"' and self.mentioned_in(line):
                picked.add(index)
        if not self.only_pods:
            picked.update(_last_heard(lines, len(lines)))  # The next lines may begin with a break.
        return (lines[index] for index in sorted(picked))


def is_a_break(line: bytes) -> bool:
    """In the watch of Pods."""
    return (head := _HEAD.match(line)) is not None and line.startswith(_BREAK, head.end())


def _is_about_a_pod(head: re.Match[bytes]) -> bool:
    return head[2] is not None and head[2].endswith(b'"Pod"')


def _last_heard(lines: Sequence[bytes], before: int) -> Iterator[int]:
    """A gap in the watch dates from the last that was heard, whoever it was about."""
    for index in reversed(range(before)):
        head = _HEAD.match(line := lines[index])
        watched = head and _is_about_a_pod(head) and not _NOT_FROM_A_WATCH.search(line[-32:])
        if watched or index == before - 1:
            yield index
        if watched or is_a_break(line):
            return
