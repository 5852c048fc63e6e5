"""The Lease object, and the rounds in which replicas contend for it with the production `Lease`.

Renewing every two seconds would be most of a run's cost. So the clock that the Leases read stands still
while one healthy replica leads, which cuts out the rounds that could change nothing.
"""

import msgspec

from fleetlog.eventlog.capture.api import Reply
from fleetlog.reconciler.live.lease import RETRY_SECONDS


class Election:
    def __init__(self, agenda, replicas):
        self._agenda, self._replicas = agenda, replicas
        self._lease = None
        self._elapsed = 0.0
        self._running_since = None

    @property
    def holder(self):
        return self._lease and self._lease["spec"]["holderIdentity"]

    def monotonic(self):
        if self._running_since is None:
            return self._elapsed
        return self._elapsed + self._agenda.time.monotonic() - self._running_since

    def unsettle(self):
        """Call this whenever a replica starts, stops, or loses or regains the API server."""
        if self._running_since is None:
            self._running_since = self._agenda.time.monotonic()
            self._agenda.after(0, self._round)

    def serve(self, method, body):
        version = self._lease and self._lease["metadata"]["resourceVersion"]
        if method == "GET":
            return Reply(200 if self._lease else 404, msgspec.json.encode(self._lease))
        if body["metadata"].get("resourceVersion") != version:
            return Reply(409, b"")
        metadata = body["metadata"] | {"resourceVersion": str(int(version or 0) + 1)}
        self._lease = body | {"metadata": metadata}
        return Reply(200, b"")

    def _round(self):
        renewed = [replica.contend() for replica in self._replicas]
        if sum(replica.leads for replica in self._replicas) == sum(renewed) == 1:
            self._elapsed, self._running_since = self.monotonic(), None
        else:
            self._agenda.after(RETRY_SECONDS, self._round)
