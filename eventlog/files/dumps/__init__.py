"""kubectl's JSON and YAML output, read as a log of one moment.

A dump does not say when it was made, so its moment is the latest time in it. Nor does it say what was
asked for: a kind counts as listed if it has an object or a typed list, unless
something shows it to be partial.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import cached_property
from operator import itemgetter
from pathlib import Path

from msgspec.structs import replace

from fleetlog.eventlog.files.dumps.archives import is_archive
from fleetlog.eventlog.files.dumps.contents import Contents, of_bundle, of_file, some_of
from fleetlog.eventlog.files.dumps.documents import BadDump
from fleetlog.eventlog.files.dumps.gaps import evident_gaps
from fleetlog.eventlog.files.reader import Reader
from fleetlog.eventlog.objects import CelldFleet, Event, Node, Object, Pod, Ref
from fleetlog.eventlog.objects.decode import collector_paused
from fleetlog.eventlog.objects.kinds import KINDS
from fleetlog.eventlog.objects.meta import version
from fleetlog.eventlog.records import Entry, Listed, Observed

UNKNOWN_TIME = datetime(1970, 1, 1, tzinfo=UTC)


@dataclass(frozen=True)
class Dump(Reader):
    objects: list[tuple[datetime, Object]]  # Each with the time of its last known change, oldest first.
    kinds: list[str]
    at: datetime
    deleted: set[str]  # UIDs that a watch saw go.
    gaps: dict[str, str]  # Those that reading it showed. `partial` has the rest too.
    passed_over: list[str]

    @cached_property
    def partial(self) -> dict[str, str]:
        """Kinds of which an object may exist though it is not here, each with the reason."""
        return evident_gaps(map(itemgetter(1), self.objects)) | self.gaps

    @property
    def warnings(self) -> list[str]:
        said = [f"Passed over: {some_of(self.passed_over)}."] if self.passed_over else []
        for why in dict.fromkeys(self.partial.values()):
            kinds = [kind for kind, its in self.partial.items() if its == why]
            what = f"{kinds[0]} objects" if len(kinds) == 1 else "objects"
            said.append(f"The input may lack some {what}: {why}. What it lacks counts as unknown.")
        return said

    def listings(self) -> Iterator[Listed]:
        """Of whole kinds only, so that a log of a partial dump claims no more than the dump."""
        for kind in self.kinds:
            # Nothing is shown without a list of Pods, and no fix rests on one of some namespaces only.
            if kind == "Pod" and self.partial:
                namespaces = {found.metadata.namespace for _, found in self.objects if isinstance(found, Pod)}
                yield Listed(kind, "", ",".join(sorted(namespaces)) or "default")
            elif kind not in self.partial:
                yield Listed(kind, "")

    def entries(self, after: int = 0) -> Iterator[Entry]:
        for position, (at, found) in enumerate(self.objects[after:], start=after + 1):
            yield Entry(position, at, Observed(found, "list"))
        for position, listed in enumerate(self.listings(), start=len(self.objects) + 1):
            if position > after:
                yield Entry(position, self.at, listed)


def read_dump(path: Path, name: str) -> Dump:
    """One file, or a bundle: a folder, a tar or a zip."""
    with collector_paused():
        return _dump((of_bundle if path.is_dir() or is_archive(path) else of_file)(path, name), name)


def merged(dumps: Sequence[Dump]) -> Dump:
    if len(dumps) == 1:
        return dumps[0]
    contents = Contents(documents=len(dumps))
    for dump in dumps:
        contents.objects += map(itemgetter(1), dump.objects)
        contents.kinds.update(dump.kinds)
        contents.deleted |= dump.deleted
        contents.gaps |= dump.gaps
        contents.passed_over += dump.passed_over
    return _dump(contents, "The input")


def _newest(objects: Iterable[Object]) -> list[Object]:
    by_version = sorted(objects, key=lambda found: version(found.metadata.resource_version))
    return list({found.ref: found for found in by_version}.values())


def _dump(contents: Contents, name: str) -> Dump:
    objects = contents.objects
    if not all(found.metadata.uid for found in objects):
        objects = identified(objects)
    if contents.documents > 1:
        objects = [found for found in _newest(objects) if found.metadata.uid not in contents.deleted]
    try:
        dated = sorted(zip(map(_last_change, objects), objects, strict=True), key=itemgetter(0))
    except (TypeError, OverflowError) as error:
        raise BadDump(f"{name} holds a time that has no time zone, or is out of range.") from error
    at = dated[-1][0] if dated else UNKNOWN_TIME
    undated = [(at, found) for time, found in dated if time is UNKNOWN_TIME]
    return Dump(
        dated[len(undated) :] + undated,
        sorted(contents.kinds),
        at,
        contents.deleted,
        contents.gaps,
        contents.passed_over,
    )


def _last_change(found: Object) -> datetime:
    metadata = found.metadata
    times = [UNKNOWN_TIME, metadata.creation_timestamp]
    if isinstance(found, (Pod, Node, CelldFleet)):
        times += [condition.last_transition_time for condition in found.status.conditions]
    elif isinstance(found, Event):
        times.append(found.last_seen)
    if grace_ends := metadata.deletion_timestamp:
        times.append(grace_ends - timedelta(seconds=metadata.deletion_grace_period_seconds or 0))
    return max(filter(None, times))


def identified(objects: list[Object]) -> list[Object]:
    """Projections are keyed by UID, so whatever was stripped of its own is given one."""
    cited = {
        Ref(owner.kind, found.metadata.namespace or "default", owner.name): owner.uid
        for found in objects
        for owner in found.metadata.owner_references
    }

    def uid(ref: Ref) -> str:
        return cited.get(ref) or f"{ref.namespace}/{ref}"

    def identify(found: Object) -> Object:
        old, kind = found.metadata, found.ref.kind
        if old.uid:
            return found
        namespace = old.namespace or ("default" if KINDS[kind].namespaced else "")
        owners = tuple(
            replace(owner, uid=uid(Ref(owner.kind, namespace, owner.name))) for owner in old.owner_references
        )
        new = replace(
            old, namespace=namespace, uid=uid(Ref(kind, namespace, old.name)), owner_references=owners
        )
        return replace(found, metadata=new)

    return list(map(identify, objects))
