"""A contender in a process of its own, measured from outside."""

import os
import signal
import sqlite3
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from fleetlog.eventlog.files.retention import Retention
from tests.bench.contenders import LOG, PROGRESS
from tests.bench.figures import cpu_seconds
from tests.lab.errors import LabError
from tests.lab.lab import Lab
from tests.lab.process import Process
from tests.lab.waiting import wait_for
from tests.support.logs import pack

PATIENCE_SECONDS = 900


class Reader:
    def __init__(self, name: str, lab: Lab) -> None:
        self.name = name
        self._directory = Path(tempfile.mkdtemp(dir=lab.plane.directory))
        self.log = self._directory / LOG
        (self._directory / PROGRESS).write_bytes(bytes(8))
        command = [sys.executable, "-m", "tests.bench.contenders", name, self._directory]
        self.process = Process(
            ["/usr/bin/env", f"KUBECONFIG={lab.kubeconfig}", *command], self._directory / "output"
        )
        self._pid = self.process.popen.pid
        if not os.WIFSTOPPED(os.waitpid(self._pid, os.WUNTRACED)[1]):
            raise LabError(f"{name} did not start. `make bench` installs it.\n{self.process.tail()}")

    def begin(self) -> None:
        self.process.popen.send_signal(signal.SIGCONT)

    def wait_for(self, events: int) -> None:
        """For fleetlog an event counts once it is durable."""

        def arrived() -> bool:
            if not self.process.running:
                raise LabError(f"{self.name} exited:\n{self.process.tail()}")
            return self._events() >= events

        wait_for(arrived, f"{self.name} to see {events} events", self.process.tail, PATIENCE_SECONDS)

    def cpu_seconds(self) -> float:
        """User and system time of all its threads. The number is what clock_getcpuclockid(3) gives."""
        return time.clock_gettime(~self._pid << 3 | 2)

    def packing_seconds(self) -> float:
        """For one event. These logs are far from full, so a copy is packed, as it would be later."""
        if not self.log.exists():
            return 0.0
        copy = self._directory / "packed.db"
        with closing(sqlite3.connect(self.log)) as db, closing(sqlite3.connect(copy)) as target:
            db.backup(target)
        return cpu_seconds(lambda: pack(copy, Retention().step_bytes)) / self._events()

    def resident_bytes(self) -> int:
        return int(Path(f"/proc/{self._pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")

    def _events(self) -> int:
        if not self.log.exists():
            return int.from_bytes((self._directory / PROGRESS).read_bytes(), sys.byteorder)
        with closing(sqlite3.connect(f"file:{self.log}?mode=ro", uri=True)) as db:
            return db.execute("SELECT count(*) FROM records WHERE kind = 'Pod' AND name != ''").fetchone()[0]


@contextmanager
def loaded(name: str, lab: Lab) -> Iterator[Reader]:
    """A reader that waits for `begin`."""
    reader = Reader(name, lab)
    try:
        yield reader
    finally:
        if name == "fleetlog":  # It releases the Lease and closes its log.
            reader.begin()
            reader.process.popen.terminate()
            reader.process.popen.wait()
        reader.process.kill()
