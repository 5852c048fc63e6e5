"""Where `record` and `import` write: a log, or a recording if the name ends in .jsonl or .gz."""

import logging
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from msgspec.structs import replace

from fleetlog.eventlog.errors import FleetlogError
from fleetlog.eventlog.files.errors import LogUnwritable, NotALog
from fleetlog.eventlog.files.log_files import lock_file, sidecars
from fleetlog.eventlog.files.log_reader import is_database
from fleetlog.eventlog.files.recording import write_recording
from fleetlog.eventlog.files.retention import Retention
from fleetlog.eventlog.files.sources import CLUSTER_PREFIX, SAMPLE_PREFIX, open_source
from fleetlog.eventlog.files.store import LogWriter
from fleetlog.eventlog.records import Entry

logger = logging.getLogger(__name__)


@contextmanager
def appending(name: str, retention: Retention | None = None) -> Iterator[LogWriter]:
    """Create or continue a file.

    A recording can only be written whole, so it grows as the log NAME.partial until the block ends.
    After a crash that log stays, and is continued next time. A recording that exists is never pruned.
    """
    path = _path(name)
    if not _is_recording(path):
        with LogWriter(name, retention) as log:
            yield log
        return
    partial = Path(f"{name}.partial")
    note, entries = _existing(path)
    # Packed, it would hold more than a recording may, or than fits in memory when that is continued.
    unpacked = replace(retention, packs=False) if retention and not entries else None
    with LogWriter(partial, unpacked, sets_aside=True) as log:
        _catch_up(log, entries, path, partial)
        yield log
        write_recording(path, log.entries(), note, overwrite=True)
    for leftover in (partial, *sidecars(partial), lock_file(partial)):
        leftover.unlink(missing_ok=True)


def create(name: str, entries: Iterable[Entry]) -> int:
    """Write a whole new file or nothing, and count its entries."""
    path = _path(name)
    _refuse_existing(path)
    if _is_recording(path):
        return write_recording(path, entries)
    batch = list(entries)
    try:
        with TemporaryDirectory(prefix=".fleetlog-", dir=path.parent) as directory:
            draft = Path(directory) / path.name
            with LogWriter(draft) as log:
                log.append(batch)
            _refuse_existing(path)  # It may have appeared meanwhile.
            for stale in sidecars(path):  # The WAL of a deleted log would be replayed into this one.
                stale.unlink(missing_ok=True)
            draft.replace(path)
    except OSError as error:
        raise LogUnwritable(name, error.strerror or str(error)) from error
    return len(batch)


def _path(name: str) -> Path:
    if name in ("", "-") or name.startswith((SAMPLE_PREFIX, CLUSTER_PREFIX)):
        raise FleetlogError(f"Cannot write a log to {name!r}.", "Name a file, such as incident.db.")
    return Path(name)


def _is_recording(path: Path) -> bool:
    return path.name.endswith((".jsonl", ".gz")) and not (path.is_file() and is_database(path))


def _refuse_existing(path: Path) -> None:
    if os.path.lexists(path):
        raise FleetlogError(f"{path} already exists, and was left as it is.", "Choose another name.")


def _existing(path: Path) -> tuple[str, list[Entry]]:
    if not path.exists() or (path.is_file() and path.stat().st_size == 0):
        return "", []
    if not path.is_file():
        raise LogUnwritable(str(path), "it is not a regular file")
    with open_source(path) as source:
        if source.dump:
            raise NotALog(str(path))
        entries = list(source.entries())
        for warning in source.warnings:
            logger.warning("%s", warning)
        return source.note, entries


def _catch_up(log: LogWriter, entries: list[Entry], path: Path, partial: Path) -> None:
    if log.last_position == 0:
        log.append(entries)
    elif entries and next(log.entries(entries[-1].position - 1), None) != entries[-1]:
        raise FleetlogError(
            f"{partial}, left by an earlier run, does not continue {path}.",
            f"It is a log that every command reads. Move it away, or record to another name than {path}.",
        )
