"""A real, empty Kubernetes control plane on loopback: no containers and no root.

etcd listens without authentication and the kubeconfig is cluster admin: keep real secrets out.
"""

import socket
import tempfile
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Self

import urllib3

from tests.lab import audit, binaries
from tests.lab.api import Api, ApiError
from tests.lab.credentials import ADMIN, HOST, write_credentials
from tests.lab.errors import LabError
from tests.lab.process import Process
from tests.lab.waiting import wait_for

# Kubernetes' defaults are 50 s and 300 s. The grace stays far above the stand-ins' heartbeat,
# so that a busy machine does not make a node look silent.
NODE_GRACE_SECONDS = 25
EVICTION_SECONDS = 2

CONTROLLERS = [
    "clusterrole-aggregation-controller",
    "deployment-controller",
    "disruption-controller",
    "garbage-collector-controller",
    "namespace-controller",
    "node-lifecycle-controller",
    "persistentvolume-binder-controller",
    "persistentvolume-protection-controller",
    "persistentvolumeclaim-protection-controller",
    "pod-garbage-collector-controller",
    "replicaset-controller",
    "serviceaccount-controller",
    "statefulset-controller",
    "taint-eviction-controller",
]


class ControlPlane:
    """etcd, kube-apiserver, kube-scheduler and kube-controller-manager, as a context manager.

    An `inert` one has only the first two, so nothing in it changes by itself. One for `real_nodes`
    also publishes its CA, without which a kubelet starts no Pod that has a token.
    """

    def __init__(
        self,
        apiserver_flags: Sequence[str] = (),
        inert: bool = False,
        real_nodes: bool = False,
        node_grace_seconds: int = NODE_GRACE_SECONDS,
    ) -> None:
        self._apiserver_flags = apiserver_flags
        self._inert = inert
        self._node_grace_seconds = node_grace_seconds
        self._controllers = [
            *CONTROLLERS,
            *(["root-ca-certificate-publisher-controller"] if real_nodes else []),
        ]
        self._cleanup = ExitStack()
        self.processes: dict[str, Process] = {}

    def __enter__(self) -> Self:
        try:
            self._start()
        except BaseException:
            self._cleanup.close()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    def spawn(self, name: str, command: list[str | Path]) -> Process:
        """Start a process that ends with the control plane."""
        process = self.processes[name] = Process(command, self.directory / f"{name}.log")
        self._cleanup.callback(process.kill)  # Its state is thrown away, so nothing needs draining.
        return process

    def check(self) -> None:
        """Fail if any process has exited."""
        for name, process in self.processes.items():
            if not process.running:
                raise LabError(f"{name} exited with {process.popen.returncode}:\n{process.tail()}")

    def _start(self) -> None:
        self.bin = binaries.fetch()
        self.directory = Path(
            self._cleanup.enter_context(tempfile.TemporaryDirectory(prefix="fleetlog-lab-"))
        )
        self.kubeconfig = self.directory / f"{ADMIN}.kubeconfig"
        etcd, peers = (f"http://{HOST}:{self.reserve_port()}" for _ in range(2))
        port = self.reserve_port()
        self.server = f"https://{HOST}:{port}"
        write_credentials(self.directory, self.server)
        self.api = Api(self.kubeconfig)
        self._cleanup.callback(self.api.close)

        self._run(
            "etcd",
            f"--data-dir={self.directory}/etcd",
            f"--listen-client-urls={etcd}",
            f"--advertise-client-urls={etcd}",
            f"--listen-peer-urls={peers}",
            f"--initial-advertise-peer-urls={peers}",
            f"--initial-cluster=default={peers}",
            "--unsafe-no-fsync",  # Its data is thrown away.
        )
        self._wait_until_answered("etcd", lambda: urllib3.request("GET", f"{etcd}/health", retries=False))
        self._run(
            "kube-apiserver",
            f"--bind-address={HOST}",
            f"--advertise-address={HOST}",
            f"--secure-port={port}",
            f"--etcd-servers={etcd}",
            f"--tls-cert-file={self.directory}/tls.crt",
            f"--tls-private-key-file={self.directory}/tls.key",
            f"--token-auth-file={self.directory}/tokens.csv",
            f"--service-account-key-file={self.directory}/accounts.key",
            f"--service-account-signing-key-file={self.directory}/accounts.key",
            f"--service-account-issuer={self.server}",
            "--authorization-mode=RBAC",
            "--endpoint-reconciler-type=none",
            "--service-cluster-ip-range=10.96.0.0/16",
            f"--default-not-ready-toleration-seconds={EVICTION_SECONDS}",
            f"--default-unreachable-toleration-seconds={EVICTION_SECONDS}",
            *audit.apiserver_flags(self.directory),
            *self._apiserver_flags,
        )
        self._wait_until_answered("kube-apiserver", lambda: self.api.request("GET", "/readyz"))
        if self._inert:
            return
        client = [f"--kubeconfig={self.kubeconfig}", "--leader-elect=false", "--secure-port=0"]
        self._run("kube-scheduler", *client)
        self._run(
            "kube-controller-manager",
            *client,
            f"--controllers={','.join(self._controllers)}",
            f"--root-ca-file={self.directory}/ca.crt",
            f"--flex-volume-plugin-dir={self.directory}/flex",
            f"--node-monitor-grace-period={self._node_grace_seconds}s",
            "--node-monitor-period=1s",
            "--node-eviction-rate=10",
        )
        account = "/api/v1/namespaces/default/serviceaccounts/default"
        self._wait_until_answered("kube-controller-manager", lambda: self.api.request("GET", account))

    def _run(self, name: str, *flags: str) -> None:
        self.spawn(name, [self.bin / name, *flags])

    def reserve_port(self) -> int:
        """Hold a port without listening: the kernel offers it to nobody else, yet a server may take it."""
        holder = self._cleanup.enter_context(socket.socket())
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind((HOST, 0))
        return holder.getsockname()[1]

    def _wait_until_answered(self, name: str, request: Callable[[], object]) -> None:
        def answered() -> bool:
            self.check()
            try:
                request()
            except (ApiError, urllib3.exceptions.HTTPError):
                return False
            return True

        wait_for(answered, f"{name} to start", self.processes[name].tail)
