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
_LITERAL = re.compile(r"[a-z0-9.-]{0,253}")  # Means itself in JSON.


class Excerpt:
    def __init__(self, words: Collection[str], until: str, *, only_pods: bool) -> None:
        """`until` is a stored time. A word counts up to its first character that no name can have."""
        self.words = [match[0].encode() for word in words if (match := _LITERAL.match(word))]
        self.only_pods = only_pods
        self._until = until.encode()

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
                if line.startswith(_BREAK, head.end()):
                    picked.update(_last_heard(lines, index))
            elif head[2] != b'checkpoint"' and self.mentioned_in(line):
                picked.add(index)
        if not self.only_pods:
            picked.update(_last_heard(lines, len(lines)))  # The next lines may begin with a break.
        return (lines[index] for index in sorted(picked))


def _is_about_a_pod(head: re.Match[bytes]) -> bool:
    return head[2] is not None and head[2].endswith(b'"Pod"')


def _last_heard(lines: Sequence[bytes], before: int) -> Iterator[int]:
    """A gap in the watch dates from the last that was heard, whoever it was about."""
    for index in reversed(range(before)):
        head = _HEAD.match(line := lines[index])
        watched = head and _is_about_a_pod(head) and not _NOT_FROM_A_WATCH.search(line[-32:])
        if watched or index == before - 1:
            yield index
        if watched or (head and line.startswith(_BREAK, head.end())):
            return
