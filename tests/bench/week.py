"""A recorder's log of a cluster that changes ten times a second, for as long as is asked.

Each of the recorded workloads lives again and again: at its real pace, with hours between its stages, and
with every name, ID, node and time made anew. Events expire after an hour.
"""

import heapq
import random
import re
import uuid
from bisect import bisect_right
from collections import defaultdict
from datetime import UTC, datetime, timedelta
from itertools import count
from pathlib import Path

import msgspec

from fleetlog.eventlog.files.retention import Retention
from fleetlog.eventlog.files.store import LogWriter
from fleetlog.eventlog.objects import Event, PersistentVolume
from fleetlog.eventlog.records import Alive, Deleted, Listed, Observed, Record
from fleetlog.reconciler.engine.controller import Controller
from tests.bench.workloads import PAUSE_SECONDS, STUCK, TEMPLATES, name_of
from tests.lab.kubelets.images import SANDBOX
from tests.support.logs import read

START = datetime(2026, 3, 2, tzinfo=UTC).timestamp()
PER_SECOND = 10
NODES_PER_ZONE = 40

_STAGE_SECONDS = 5 * 3600  # At most. About 2,000 Pods then exist at a time.
_STEP_SECONDS = 0.25
_LETTERS = "bcdfghjklmnpqrstvwxz2456789"  # Those of Kubernetes' generated names.
_WORKLOADS = ("StatefulSet", "Deployment")
_decode = msgspec.json.Decoder(Record).decode


class Life:
    """One workload's records, as text with a hole for all that differs from one life to the next."""

    def __init__(self, name, entries):
        self.name = name
        texts = [msgspec.json.encode(entry.record).decode() for entry in entries]
        generated = re.findall(
            rf'"(?:{name}-(\w{{6,10}})-|kube-api-access-)([{_LETTERS}]{{5}})"', "".join(texts)
        )
        holes = {
            "version": r'(?<=ersion":")\d+(?=")',
            "id": r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}",
            "time": r"\d{4}-\d\d-\d\dT[\d:.]+Z",
            "nanoseconds": r'(?<=\.)[0-9a-f]{16}(?=")',
            "node": r"node-[abc]1",
            "image": re.escape(SANDBOX),
            "name": rf'(?<!"namespace":"){name}',
            "letters": rf'(?<=[-"])(?:{"|".join(sorted({it for pair in generated for it in pair if it}))})\b',
        }
        pattern = re.compile("|".join(f"(?P<{kind}>{hole})" for kind, hole in holes.items()))
        self._holes = {}
        self._records = [
            (entry.at.timestamp(), pattern.sub(self._hole, text.replace("%", "%%")))
            for entry, text in zip(entries, texts, strict=True)
        ]
        own = [it for it in entries if _ref(it.record).kind in _WORKLOADS]
        edited = next(it for it in own if it.record.object.metadata.generation > 1)
        self._stages = [it.at.timestamp() - PAUSE_SECONDS / 2 for it in (edited, own[-1])]
        self.events = len(entries) + len(
            {_ref(it.record) for it in entries if _ref(it.record).kind == "Event"}
        )

    def _hole(self, match):
        if match.lastgroup == "version":
            return "VERSION"
        return f"%({self._holes.setdefault((match.lastgroup, match[0]), str(len(self._holes)))})s"

    def again(self, name, begins, choose):
        """Its records with their times, and the times of its rollout and its end."""
        shifts = [begins - self._records[0][0]]
        for _ in self._stages:
            shifts.append(shifts[-1] + choose.uniform(60, _STAGE_SECONDS))

        def moved(time):
            return time + shifts[bisect_right(self._stages, time)]

        def fill(kind, old):
            match kind:
                case "id":
                    return uuid.UUID(int=choose.getrandbits(128), version=4)
                case "time":
                    when = datetime.fromtimestamp(moved(datetime.fromisoformat(old).timestamp()), UTC)
                    return f"{when:%Y-%m-%dT%H:%M:%S{'.%f' * ('.' in old)}Z}"
                case "nanoseconds":
                    return f"{int(1e9 * moved(int(old, 16) / 1e9)) + choose.randrange(1000):x}"
                case "node":
                    return _node(old, choose.randrange(NODES_PER_ZONE))
                case "image":
                    return f"registry.example.com/{self.name}@sha256:{choose.getrandbits(256):064x}"
                case "letters":
                    return "".join(choose.choices(_LETTERS, k=len(old)))
            return name

        filled = {key: fill(*hole) for hole, key in self._holes.items()}
        return [(moved(at), text % filled) for at, text in self._records], [moved(it) for it in self._stages]


def write_week(sample: Path, path: Path, events: int, retention: Retention) -> list[tuple[str, float, float]]:
    """Returns the StatefulSets that got stuck, each with the times of its edit and its end."""
    standing, lives, kinds = _taken_apart(read(sample))
    choose, stuck, due, order, versions = random.Random(0), [], [], count(), count(10**7)
    begins, bookmarked, expiries = START, START, {}
    with LogWriter(path, retention) as writer:
        log = _Batched(writer)
        controller = Controller(log, None, now := datetime.fromtimestamp(START, UTC))
        controller.step([*standing, *(Listed(kind, "1") for kind in kinds)], now)
        for number in count():
            life = choose.choice(lives)
            records, stages = life.again(name := f"{life.name}-v{number}", begins, choose)
            stuck += [(name, *stages)] * (life.name == name_of(STUCK))
            for at, text in records:
                heapq.heappush(due, (at, next(order), text))
            begins += life.events / PER_SECOND
            while due and (first := due[0][0]) < begins:
                seen = []
                while due and due[0][0] <= first + _STEP_SECONDS:
                    at, _, change = heapq.heappop(due)
                    version = str(next(versions) * 7)  # Other kinds use up versions too.
                    if isinstance(change, str):
                        seen.append(record := _decode(change.replace("VERSION", version)))
                        if isinstance(record, Observed) and isinstance(event := record.object, Event):
                            expiries[event.ref] = at + 3600
                            heapq.heappush(due, (at + 3600, next(order), event))
                    elif expiries.get(change.ref) == at:
                        del expiries[change.ref]
                        seen.append(Deleted(change.ref, change.metadata.uid, version))
                events -= len(seen)
                if first > bookmarked + 60:
                    bookmarked, seen = first, [*seen, *(Alive(kind, version) for kind in kinds)]
                controller.step(seen, datetime.fromtimestamp(first, UTC) + timedelta(seconds=_STEP_SECONDS))
            if events <= 0:
                break
        log.flush()
    return stuck


class _Batched:
    """A log that is synced once in many steps. That saves time and changes no record."""

    def __init__(self, log):
        self._log, self._entries = log, []

    def __getattr__(self, name):
        return getattr(self._log, name)

    def append(self, entries):
        self._entries += entries
        if len(self._entries) >= 500 or self._log.wants_checkpoint(entries[-1].at):
            self.flush()

    def flush(self):
        self._log.append(self._entries)
        self._entries = []


def _taken_apart(entries):
    """What stays, each workload's life, and the kinds that are watched."""
    names, standing, own, volumes = set(map(name_of, range(TEMPLATES))), [], defaultdict(list), {}
    for entry in entries:
        if not isinstance(record := entry.record, Observed | Deleted):
            continue
        if isinstance(record, Observed) and isinstance(volume := record.object, PersistentVolume):
            volumes[volume.ref] = volume.spec.claim_ref.namespace
        ref = _ref(record)
        if (name := volumes.get(ref, ref.namespace)) in names and ref.kind != "ServiceAccount":
            own[name].append(entry)
        elif ref.kind in ("Node", "CSINode"):
            text = msgspec.json.encode(record).decode()
            standing += (_decode(text.replace(ref.name, _node(ref.name, it))) for it in range(NODES_PER_ZONE))
        else:
            standing.append(record)
    kinds = [entry.record.kind for entry in entries if isinstance(entry.record, Listed)]
    return standing, [Life(*it) for it in own.items()], list(dict.fromkeys(kinds))


def _ref(record):
    return record.object.ref if isinstance(record, Observed) else record.ref


def _node(model, number):
    return f"ip-10-{ord(model[-2])}-{number * 37 % 256}-{number * 101 % 256}.eu-west-1.compute.internal"
