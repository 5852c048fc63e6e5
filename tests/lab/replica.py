"""A replica of the chart without its container: the same arguments, rights and probes, on loopback."""

from collections.abc import Sequence
from pathlib import Path
from typing import Self

import urllib3

from tests.lab import chart
from tests.lab.api import Object
from tests.lab.controller import FLEETLOG, get_page
from tests.lab.credentials import HOST
from tests.lab.errors import LabError
from tests.lab.lab import Lab
from tests.lab.process import Process
from tests.lab.waiting import TIMEOUT_SECONDS


class Replica:
    """Entered once its readiness probe passes. `volume` stands in for the log's volume."""

    def __init__(
        self, lab: Lab, objects: list[Object], volume: Path, entry: Sequence[str | Path] = FLEETLOG
    ) -> None:
        self.log = volume / "fleetlog.db"
        self._lab = lab
        self._container = chart.container(objects)
        self.addresses: dict[str, str] = {}
        (mount,) = (found for found in self._container["volumeMounts"] if found["name"] == "log")
        arguments = [found.replace(mount["mountPath"], str(volume)) for found in self._container["args"]]
        for port in self._container["ports"]:
            address = self.addresses[port["name"]] = f"{HOST}:{lab.plane.reserve_port()}"
            arguments = [found.replace(f"=:{port['containerPort']}", f"={address}") for found in arguments]
        assert not any("=:" in found for found in arguments), "an address that is no port of the container"
        self._command = [*entry, *arguments, f"--kubeconfig={chart.grant(lab, objects)}"]

    def __enter__(self) -> Self:
        self.process = Process(self._command, self.log.with_suffix(".stderr"))
        try:
            self._lab.wait_for(lambda: self.passes("readinessProbe"), "the replica to be ready")
        except BaseException:
            self.process.kill()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.process.kill()

    def stop(self) -> None:
        """Stop it as Kubernetes would."""
        self.process.popen.terminate()
        assert self.process.popen.wait(TIMEOUT_SECONDS) == 0, self.process.tail(40)

    def passes(self, probe: str) -> bool:
        request = self._container[probe]["httpGet"]
        return self.get(request["port"], request["path"]) is not None

    def get(self, port: str, path: str) -> str | None:
        """The body of a 200 from the container's port of that name."""
        if not self.process.running:
            raise LabError(f"The replica exited:\n{self.process.tail(40)}")
        try:
            response = get_page(self.addresses[port], path)
        except urllib3.exceptions.HTTPError:
            return None
        return response.data.decode() if response.status == 200 else None
