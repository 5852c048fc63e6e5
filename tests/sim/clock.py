"""Time that moves only when it is moved."""

from datetime import timedelta

from fleetlog.projections.times import rfc3339
from fleetlog.reconciler.live.clock import Clock


class Time:
    def __init__(self, start):
        self.now = self._start = start

    def monotonic(self):
        return (self.now - self._start).total_seconds()


class WallClock:
    """One machine's idea of the time."""

    def __init__(self, time):
        self._time = time
        self.offset = timedelta()
        self.clock = Clock(self.now, time.monotonic)

    def now(self):
        return self._time.now + self.offset

    def stamp(self):
        return rfc3339(self.now())
