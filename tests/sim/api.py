"""The store behind the `Api` protocol, and what can go wrong between it and a client."""

import re
from bisect import bisect_right
from functools import lru_cache
from urllib.parse import unquote

import msgspec

from fleetlog.eventlog.capture.api import TIMEOUT_SECONDS, NoReply, Reply
from fleetlog.eventlog.objects.kinds import KINDS
from tests.sim.store import Failure, merged

_PATH = re.compile(
    r"/(?:api|apis/[^/]+)/[^/]+(?:/namespaces/(?P<namespace>[^/]+))?"
    r"/(?P<plural>[^/]+)(?:/(?P<name>[^/]+))?(?P<status>/status)?"
)
_KIND_OF = {kind.plural: kind.name for kind in KINDS.values()}


class Server:
    def __init__(self, store, time):
        self._store = store
        self._time = time

    def request(self, method, path, query=None, body=None, timeout_seconds=TIMEOUT_SECONDS):
        try:
            answer = self._serve(method, path, query or {}, msgspec.json.decode(msgspec.json.encode(body)))
        except Failure as failure:
            return refusal(failure)
        return Reply(201 if method == "POST" else 200, msgspec.json.encode(answer))

    def watch(self, path, query, timeout_seconds):
        """Its time runs from now, even if its first line is read much later."""
        return self._changes(path, query, ends=self._time.monotonic() + int(query["timeoutSeconds"]))

    def _changes(self, path, query, ends):
        kind, namespace, _, _ = route(path)
        history = self._store.history[kind]
        sent = bisect_right(history, int(query["resourceVersion"]), key=lambda change: change.version)
        while sent < len(history) or self._time.monotonic() < ends:
            if sent == len(history):
                yield b""
                continue
            change, sent = history[sent], sent + 1
            if _selected(change.object, namespace, query):
                yield msgspec.json.encode({"type": change.type, "object": change.object})

    def _serve(self, method, path, query, body):
        kind, namespace, name, status = route(path)
        store, where = self._store, (kind, namespace, name)
        match method:
            case "GET" if name:
                return store.get(*where)
            case "GET":
                items = [obj for obj in store.list(kind) if _selected(obj, namespace, query)]
                return {"metadata": {"resourceVersion": str(store.version)}, "items": items}
            case "POST":
                place = {"kind": kind, "metadata": {"namespace": namespace or None}}
                return store.create(merged(_core_event(body) if kind == "Event" else body, place))
            case "PATCH":
                return store.patch(where, body, status=status)
            case "DELETE":
                return store.delete(
                    where,
                    preconditions=body.get("preconditions"),
                    grace_seconds=body.get("gracePeriodSeconds"),
                    foreground=body.get("propagationPolicy") == "Foreground",
                )
        raise NotImplementedError(f"{method} {path}")


class Connection:
    """One client's way to the server. Faults are switched on and off through its attributes."""

    def __init__(self, server):
        self._server = server
        self.lagging = set()  # Kinds whose watches deliver nothing, and look healthy.
        self.broken = set()  # Kinds whose watches fail.
        self.forbidden = set()  # Kinds that RBAC denies.
        self.unserved = set()  # Kinds whose CRD is not installed.
        self.refuse_next = None  # A Failure that answers the next request, in the server's place.
        self.lose_next_reply = False
        self.requests = 0

    def request(self, method, path, query=None, body=None, timeout_seconds=TIMEOUT_SECONDS):
        self.requests += 1
        failure, self.refuse_next = self.refuse_next or self._denial(path), None
        if failure:
            return refusal(failure)
        reply = self._server.request(method, path, query, body, timeout_seconds)
        if self.lose_next_reply:
            self.lose_next_reply = False
            raise NoReply("The reply was lost.", "Try again.")
        return reply

    def watch(self, path, query, timeout_seconds):
        kind = route(path)[0]
        lines = self._server.watch(path, query, timeout_seconds)
        while True:
            if kind in self.forbidden | self.unserved:
                refusal(self._denial(path)).accepted()
            if kind in self.broken:
                raise NoReply("The watch broke.", "It will be resumed.")
            line = b"" if kind in self.lagging else next(lines, None)
            if line is None:
                return
            yield line

    def _denial(self, path):
        kind = route(path)[0]
        if kind in self.unserved:
            return Failure(404, "NotFound", "the server could not find the requested resource")
        message = f'User "fleetlog" cannot access resource "{KINDS[kind].plural}"'
        return Failure(403, "Forbidden", message) if kind in self.forbidden else None


@lru_cache(maxsize=1024)
def route(path):
    parts = _PATH.fullmatch(path)
    name = unquote(parts["name"] or "")
    return _KIND_OF[parts["plural"]], parts["namespace"] or "", name, bool(parts["status"])


def _selected(obj, namespace, query):
    """Selectors of equalities alone, which is all that the controller sends."""
    metadata = obj["metadata"]
    wanted = (part.partition("=") for part in query.get("labelSelector", "").split(",") if part)
    return (
        namespace in ("", metadata.get("namespace"))
        and query.get("fieldSelector") in (None, f"metadata.name={metadata['name']}")
        and all(metadata.get("labels", {}).get(label) == value for label, _, value in wanted)
    )


def refusal(failure):
    return Reply(failure.status["code"], msgspec.json.encode(failure.status))


def _core_event(event):
    return event | {"involvedObject": event["regarding"], "message": event["note"]}
