"""What was true at one moment, whether from the live cluster, a log, a recording or kubectl dumps."""

import shlex
from collections.abc import Callable, Collection
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta
from functools import wraps
from typing import TYPE_CHECKING, Any, Literal

import click
from msgspec import Struct
from msgspec.structs import replace

from fleetlog.cli.options.cluster import (
    cluster_options,
    connect,
    kubectl_flags,
    namespace_name,
    namespace_options,
    with_cluster_flags,
)
from fleetlog.cli.options.files import can_be_read_again, files_option, reading
from fleetlog.cli.options.times import TIME_HELP, no_time_in_a_dump, parse_time, past_time
from fleetlog.cli.remote.fetch import Release, Window
from fleetlog.cli.remote.history import joined_source, time_in
from fleetlog.eventlog.capture.api import ClusterChoice
from fleetlog.eventlog.capture.survey import survey
from fleetlog.eventlog.errors import FleetlogError
from fleetlog.eventlog.files.sources import CLUSTER_PREFIX, Source, names_a_cluster
from fleetlog.eventlog.objects.decode import collector_paused
from fleetlog.projections.lookup import state_after, state_of
from fleetlog.projections.state import State
from fleetlog.projections.times import rfc3339

if TYPE_CHECKING:
    from fleetlog.eventlog.capture.client import Client


class Where(Struct, frozen=True):
    """Where and when to look, as given on the command line. With no files, the cluster, now or at a time."""

    files: tuple[str, ...] = ()
    at: str | None = None
    namespace: str | None = None
    all_namespaces: bool = False
    cluster: ClusterChoice = ClusterChoice()

    @property
    def history(self) -> str | None:
        """The `cluster:` to read, if it is the cluster's history that is asked for."""
        files = self.files or (() if self.at is None else (CLUSTER_PREFIX,))
        return files[0] if len(files) == 1 and names_a_cluster(files[0]) else None

    def within(self, namespace: str) -> "Where":
        """For NAMESPACE/NAME, which outranks -n and -A."""
        return replace(self, namespace=namespace_name(namespace), all_namespaces=False)

    def kubectl(self, namespace: str, *words: str) -> str:
        """A command to paste, which reaches the same cluster."""
        return shlex.join(["kubectl", *kubectl_flags(self.cluster), "-n", namespace, *words])

    def in_prose(self, text: str) -> str:
        return with_cluster_flags(text, self.cluster)

    def heal(self, namespace: str, pod: str) -> str:
        return shlex.join(["fleetlog", "heal", "-n", namespace, pod, *kubectl_flags(self.cluster)])

    def release(self, volume: str) -> str:
        return shlex.join(["fleetlog", "disks", "release", volume, *kubectl_flags(self.cluster)])

    def fleetlog(self, *words: str) -> str | None:
        """A command to paste, which reads the same cluster or files. None if those were piped in."""
        if not all(map(can_be_read_again, self.files)):
            return None
        source = [word for file in self.files for word in ("-f", file)] + (
            [f"--at={self.at}"] if self.at else []
        )
        flags = kubectl_flags(self.cluster) if self.history or not self.files else []
        return shlex.join(["fleetlog", *words, *source, *flags])


class Moment(Struct, frozen=True):
    state: State
    now: datetime
    origin: Literal["cluster", "log", "dump"]  # A recording is a log.
    namespace: str | None  # The one asked about. None is all, which is the default for a file.
    missing: tuple[str, ...]  # Kinds that were asked for and are not in view, for whatever reason.
    forbidden: tuple[str, ...] = ()  # Those of them that may not be listed.
    narrowed: dict[str, str] = {}  # Kinds that could be listed in one namespace only, and that namespace.
    api: "Client | None" = None
    stale: tuple[str, ...] = ()  # Kinds that are in view, but whose feed was broken at this time.
    partial: dict[str, str] = {}  # Kinds of which a dump may lack some objects, each with the reason.
    fetched: Source | None = None  # The cluster's history up to now, if that is where it comes from.

    @property
    def scope(self) -> str:
        return f"in namespace {self.namespace}" if self.namespace else "in view"


def where_options(command: Callable[..., None]) -> Callable[..., None]:
    """Adds -f, --at, -n, -A and kubectl's flags, and passes them on as one argument, `where`."""

    @files_option
    @click.option(
        "--at", metavar="TIME", help=f"The moment in the file, or in the cluster's history. {TIME_HELP}"
    )
    @namespace_options
    @cluster_options
    @wraps(command)
    def gathered(**given: Any) -> None:
        where = Where(**{field: given.pop(field) for field in Where.__struct_fields__})
        command(where=where, **given)

    return gathered


def load_moment(
    where: Where, kinds: Collection[str], *, cluster_wide: bool = True, look_back: timedelta = timedelta()
) -> Moment:
    """Only reads. Without `cluster_wide`, a live cluster is asked for no other namespace's objects.

    Of a cluster's history, `look_back` is fetched too.
    """
    namespace = None if where.all_namespaces else where.namespace
    if where.history:
        return _from_history(where, where.history, kinds, look_back)
    with collector_paused():
        if not where.files:
            return _from_cluster(where, kinds, cluster_wide or where.all_namespaces)
        with reading(*where.files) as source:
            if source.dump is None:
                return _from_log(source, where.at, kinds, namespace)
            dump = source.dump
            if where.at is not None:
                raise no_time_in_a_dump("--at", source.name, dump.at)
            missing = tuple(kind for kind in kinds if kind not in dump.kinds)
            state = state_of(dump.objects, (), dump.at)
            for listing in dump.entries(after=len(dump.objects)):
                state.apply(listing)
            partial = {kind: why for kind, why in dump.partial.items() if kind in kinds}
            return Moment(state, dump.at, "dump", namespace, missing, partial=partial)


def _from_history(where: Where, file: str, kinds: Collection[str], look_back: timedelta) -> Moment:
    now = datetime.now(UTC)
    if (at := now if where.at is None else past_time(where.at, now)) > now:
        raise FleetlogError(f"--at, {rfc3339(at)}, is in the future.", "For the present, leave it out.")
    release = Release(file, where.cluster, click.get_current_context().with_resource(ExitStack()))
    source = joined_source(release, Window(at - look_back, at))
    # Without -f, --at changes only the time of the question.
    namespace = where.namespace or (None if where.files else release.api.namespace)
    moment = _from_log(
        source, where.at and time_in(source, at), kinds, None if where.all_namespaces else namespace
    )
    return replace(moment, fetched=source)


def _from_cluster(where: Where, kinds: Collection[str], cluster_wide: bool) -> Moment:
    api = connect(where.cluster)
    namespace = where.namespace or namespace_name(api.namespace)
    seen = survey(api, kinds, namespace, cluster_wide=cluster_wide)
    now = datetime.now(UTC)
    return Moment(
        state_of([(now, found) for found in seen.objects], seen.listed, now),
        now,
        "cluster",
        None if where.all_namespaces else namespace,
        tuple(kind for kind in kinds if kind not in seen.listed),
        tuple(seen.forbidden),
        dict.fromkeys(seen.narrowed, namespace),
        api,
    )


def _from_log(source: Source, at: str | None, kinds: Collection[str], namespace: str | None) -> Moment:
    first, last = source.span()
    now = last if at is None else parse_time(at, first, last)
    state = state_after(source.entries_until(None if now == last else now))
    missing = tuple(kind for kind in kinds if state.feeds[kind].heard_at is None)
    forbidden = tuple(kind for kind in missing if state.feeds[kind].broken_by == "forbidden")
    narrowed = {kind: scope for kind in kinds if (scope := state.feeds[kind].namespace)}
    stale = tuple(kind for kind in kinds if kind not in missing and state.feeds[kind].broken_by)
    return Moment(state, now, "log", namespace, missing, forbidden, narrowed, stale=stale)
