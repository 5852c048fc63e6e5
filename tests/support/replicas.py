"""Two replicas' logs of one simulated incident, and an API server that runs `fleetlog export` on them."""

import json
import struct
import subprocess
from datetime import timedelta
from functools import cache
from urllib.parse import parse_qs, urlsplit

from tests.sim.plan import Fault, Plan
from tests.sim.process import MemoryLog
from tests.sim.simulation import START, Simulation
from tests.support.cli import FLEETLOG

LOG = "/var/lib/fleetlog/fleetlog.db"
CORRUPT_DISK = Fault("corrupt-disk", at=60, seconds=None, member=1)


@cache
def simulated(*faults, skew_seconds=0):
    """The entries of the first leader, and of the other replica, whose clock is off by the skew."""
    sim = Simulation(Plan(faults, controllers=2), START)
    second = sim.replicas[1]
    second.stop()
    second.logs[-1] = MemoryLog()
    second.wall.offset += timedelta(seconds=skew_seconds)
    second.start()
    sim.play()
    assert not sim.unfired
    return [list(replica.logs[-1].entries()) for replica in sim.replicas]


def chart_pod(name, namespace="celld-system", state=None, args=("run", f"--log={LOG}")):
    release = name.rpartition("-")[0]
    labels = {"app.kubernetes.io/part-of": "fleetlog", "app.kubernetes.io/instance": release}
    owner = {"kind": "StatefulSet", "name": release, "controller": True}
    return {
        "metadata": {"name": name, "namespace": namespace, "labels": labels, "ownerReferences": [owner]},
        "spec": {"serviceAccountName": release, "containers": [{"name": "fleetlog", "args": list(args)}]},
        "status": {"containerStatuses": [{"name": "fleetlog", "state": state or {"running": {}}}]},
    }


def frames(channel, data):
    chunks = (bytes([channel]) + data[start : start + 30_000] for start in range(0, len(data), 30_000))
    return b"".join(struct.pack("!BBH", 0x82, 126, len(chunk)) + chunk for chunk in chunks)


def exited(output=b"", errors=b"", succeeded=True):
    status = json.dumps({"status": "Success" if succeeded else "Failure"}).encode()
    return frames(1, output) + frames(2, errors) + frames(3, status)


class Cluster:
    """Answers for a `tls_server`. The first frames come in one piece with the reply's headers."""

    def __init__(self, server):
        self.pods, self.logs = [], {}  # The logs by Pod.
        self.instead = {}  # By Pod: given the command, the bytes to send.
        self.forbidden = ()  # Ends of paths.
        self.commands, self.headers = [], []
        self.kubeconfig = server.kubeconfig()
        server.answer = self._answer

    def export(self, pod, command):
        arguments = [str(self.logs[pod]) if word == LOG else word for word in command[1:]]
        done = subprocess.run([*FLEETLOG, *arguments], capture_output=True, check=False)
        return exited(done.stdout, done.stderr, done.returncode == 0)

    def _answer(self, handler):
        url = urlsplit(handler.path)
        if url.path.endswith(self.forbidden):
            verb = "get" if url.path.endswith("/exec") else "list"
            handler.body = json.dumps({"message": f'User "jo" cannot {verb} {url.path}'}).encode()
            return 403, {}
        if not url.path.endswith("/exec"):
            namespace = url.path.removeprefix("/api/v1/").removesuffix("pods").removeprefix("namespaces/")
            items = [it for it in self.pods if namespace in ("", it["metadata"]["namespace"] + "/")]
            handler.body = json.dumps({"metadata": {"resourceVersion": "1"}, "items": items}).encode()
            return 200, {}
        pod, command = url.path.split("/")[-2], parse_qs(url.query)["command"]
        self.commands.append((pod, command))
        self.headers.append(handler.headers)
        sent = self.instead[pod](command) if pod in self.instead else self.export(pod, command)
        handler.wfile.write(b"HTTP/1.1 101 Switching Protocols\r\nUpgrade: websocket\r\n\r\n" + sent)
        raise ConnectionAbortedError  # Nothing more is sent.
