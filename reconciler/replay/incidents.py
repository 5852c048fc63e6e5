"""Saves the window around each deleted disk beside the log, where pruning does not reach.

The work is found in the log and the file names alone, so a crash loses none of it. A window is saved at
once as NAME.partial.jsonl.gz, and again as NAME.jsonl.gz when the log has the aftermath too.
"""

import logging
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from itertools import islice, takewhile
from pathlib import Path

from msgspec import Struct

from fleetlog.eventlog.errors import FleetlogError
from fleetlog.eventlog.files.errors import Pruned
from fleetlog.eventlog.files.log_files import bytes_in, incident_directory
from fleetlog.eventlog.files.log_reader import LogReader
from fleetlog.eventlog.files.recording import RecordingReader, write_recordings
from fleetlog.eventlog.files.sources import Source
from fleetlog.eventlog.records import Acted, Decided, Entry, subject_ref
from fleetlog.eventlog.records.actions import Action, Announce, deletes
from fleetlog.reconciler.replay.window import Names, Selection, narrowed_for_each, window
from fleetlog.reconciler.rules.settings import Settings
from fleetlog.reconciler.subjects.celld.masking.older_runs import mask_older_runs

logger = logging.getLogger(__name__)

_POLL_SECONDS = 2.0
_RETRY_SECONDS = 30.0
_OUTCOME_RECORDS = 10_000  # How far past a decision its outcome is looked for.
_MOST_AT_ONCE = 100  # Each is an open file and a compressor.
_RECORDS_BETWEEN_RESTS = 200

Rest = Callable[[float], object]  # Waits for so many seconds.


class _Incident(Struct, frozen=True):
    position: int
    at: datetime
    decided: Decided
    whole: Path
    partial: Path
    ended: bool  # Whether the log has the aftermath.

    @property
    def path(self) -> Path:
        return self.whole if self.ended else self.partial

    @property
    def note(self) -> str:
        disks = ", ".join(action.target.name for action in self.decided.actions if _deletes_disk(action))
        subject = self.decided.subject
        whose = f" of {subject}" if subject_ref(subject).namespace else ", a kept disk"
        return f"The decision at position {self.position} deletes {disks[:1000]}{whose}."


def _paced(entries: Iterable[Entry], rest: Rest) -> Iterator[Entry]:
    """This thread shares the interpreter with the controller, so it rests for as long as it works."""
    began = time.thread_time()
    for count, entry in enumerate(entries):
        if count % _RECORDS_BETWEEN_RESTS == 0:
            rest(time.thread_time() - began)
            began = time.thread_time()
        yield entry


class Incidents:
    def __init__(self, log: Path, size_bytes: int, settings: Settings) -> None:
        self._log = log
        self._directory = incident_directory(log)
        self._size_bytes = size_bytes
        self._before = 3 * settings.replacement_delay
        self._after = timedelta(minutes=10) / settings.unsafe_time_scale
        self._done = 0  # Up to this position, no deletion needs anything more.
        self._begun: set[int] = set()  # Later ones that were saved, even if their room was needed since.
        self._turned_down: set[int] = set()
        self._file_bytes = 0  # Of the last one saved.

    @contextmanager
    def saving(self) -> Iterator[None]:
        """Save on a thread of its own until the block ends. What is left then, the next run saves."""
        stopping = threading.Event()

        def run() -> None:
            seconds = 0.0
            while not stopping.wait(seconds):
                try:
                    self.save(stopping.wait)
                    seconds = _POLL_SECONDS
                except Pruned:
                    seconds = _POLL_SECONDS
                except (FleetlogError, OSError) as error:
                    logger.warning("Cannot save incidents for now. %s", getattr(error, "cause", error))
                    seconds = _RETRY_SECONDS

        threading.Thread(target=run, name="incidents", daemon=True).start()
        try:
            yield
        finally:
            stopping.set()

    def save(self, rest: Rest = lambda _: None) -> None:
        if not self._log.exists():  # Its writer will begin it again.
            return
        self._make_room()
        log = LogReader(self._log, str(self._log))
        if not (deletions := log.disk_deletions(after=self._done)):
            return
        latest, removed_before = log.last_entry().at, self._removed_before()
        failures: dict[int, FleetlogError] = {}  # One that cannot be saved must not hold up the rest.
        wanted: list[_Incident] = []
        finished: set[int] = set()
        for incident in (self._incident(deletion, latest) for deletion in deletions):
            try:
                if self._is_wanted(log, incident, removed_before):
                    wanted.append(incident)
                if incident.ended or incident.position in self._turned_down:
                    finished.add(incident.position)
            except FleetlogError as error:
                failures[incident.position] = error
        for group in self._groups(wanted):
            try:
                self._write(log, group, rest, failures)
            except FleetlogError as error:
                failures |= {incident.position: error for incident in group}
        for position in takewhile(
            (finished - failures.keys()).__contains__, (it.position for it in deletions)
        ):
            self._done = position
            self._begun.discard(position)
            self._turned_down.discard(position)
        for failure in failures.values():
            raise failure

    def _incident(self, deletion: Entry, latest: datetime) -> _Incident:
        decided = deletion.record
        assert isinstance(decided, Decided)
        subject = decided.subject.lstrip("/").replace("/", ".")[:150]
        name = f"{deletion.at.astimezone(UTC):%Y%m%dT%H%M%SZ}-{subject}-{deletion.position}"
        whole, partial = (self._directory / f"{name}{part}.jsonl.gz" for part in ("", ".partial"))
        return _Incident(
            deletion.position, deletion.at, decided, whole, partial, latest >= deletion.at + self._after
        )

    def _is_wanted(self, log: LogReader, incident: _Incident, removed_before: Path | None) -> bool:
        position, partial = incident.position, incident.partial
        if incident.whole.exists():
            partial.unlink(missing_ok=True)
            return False
        if partial.exists():
            # If the log has lost the window's beginning, that is worth more than the aftermath.
            return incident.ended and (
                log.first_position <= next(RecordingReader(partial, partial.name).entries()).position + 1
            )
        if removed_before and incident.whole < removed_before:
            return False  # Saving it again would only hold up the new ones.
        if position in self._begun or position in self._turned_down:
            return False
        if _was_turned_down(log, position, incident.decided):
            self._turned_down.add(position)
        return position not in self._turned_down

    def _removed_before(self) -> Path | None:
        """The oldest file, if the folder is so full that an earlier run removed older ones for their room."""
        full = bytes_in(self._directory) > self._size_bytes // 2
        return min(self._directory.glob("*.jsonl.gz"), default=None) if full else None

    def _groups(self, wanted: list[_Incident]) -> Iterator[list[_Incident]]:
        """Deletions close in time share one window. A group is small enough to fit before room is made."""
        while wanted:
            room = self._size_bytes // 4 // self._file_bytes if self._file_bytes else 1
            first, *others = wanted[: min(max(room, 1), _MOST_AT_ONCE)]
            group = [first]
            for other in others:
                if abs(other.at - first.at) > self._after / 2:
                    break
                group.append(other)
            yield group
            wanted = wanted[len(group) :]

    def _write(
        self, log: LogReader, group: list[_Incident], rest: Rest, failures: dict[int, FleetlogError]
    ) -> None:
        source = mask_older_runs(Source(str(self._log), log))
        since, until = min(it.at for it in group) - self._before, max(it.at for it in group) + self._after
        after = source.checkpoint_before(since) - 1
        names = Names(window(_paced(source.entries(after), rest), until=until))
        selections: dict[int, Selection] = {}
        for incident in group:
            try:
                selections[incident.position] = names.select_subject(incident.decided.subject)
            except FleetlogError as error:
                failures[incident.position] = error
        if not (group := [incident for incident in group if incident.position in selections]):
            return
        self._directory.mkdir(0o700, exist_ok=True)
        rows = narrowed_for_each(
            window(_paced(source.entries(after), rest), since, until), list(selections.values())
        )
        write_recordings({incident.path: incident.note for incident in group}, rows)
        self._file_bytes = max(bytes_in(incident.path) for incident in group)
        for incident in group:
            self._begun.add(incident.position)
            if incident.ended:
                incident.partial.unlink(missing_ok=True)
            logger.info("Saved the window around position %d as %s.", incident.position, incident.path)
        self._make_room()

    def _make_room(self) -> None:
        for draft in self._directory.glob(".fleetlog-*"):  # A crash left it.
            draft.unlink()
        excess = bytes_in(self._directory) - self._size_bytes
        for oldest in sorted(self._directory.glob("*.jsonl.gz")):
            if excess <= 0:
                return
            excess -= bytes_in(oldest)
            oldest.unlink()
            logger.warning("Removed %s, to keep saved incidents within their share of the size.", oldest)


def _deletes_disk(action: Action) -> bool:
    return deletes(action) and action.target.kind in ("PersistentVolumeClaim", "PersistentVolume")


def _was_turned_down(log: LogReader, position: int, decided: Decided) -> bool:
    """Whether the log shows that no disk went. If it cannot tell, one may have."""
    for entry in islice(log.entries(position), _OUTCOME_RECORDS):
        if isinstance(acted := entry.record, Acted) and acted.decision == position:
            action = decided.actions[acted.action]
            if _deletes_disk(action) and acted.outcome in ("done", "unknown"):
                return False
            if acted.outcome != "done" and not isinstance(action, Announce):
                return acted.outcome != "unknown"
    return False
