"""The real promtool, and the real Prometheus on loopback."""

import json
import subprocess
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import urllib3

from tests.lab import binaries
from tests.lab.controller import get_page
from tests.lab.credentials import HOST
from tests.lab.errors import LabError
from tests.lab.lab import Lab
from tests.lab.process import Process


def promtool(*arguments: str | Path, text: str | None = None) -> None:
    command = [binaries.prometheus() / "promtool", *arguments]
    result = subprocess.run(command, input=text, capture_output=True, text=True, check=False)
    if result.returncode != 0:
        raise LabError(f"{result.stdout}{result.stderr}"[:3000])


@contextmanager
def running_prometheus(
    lab: Lab, directory: Path, rules: Path, job: str, targets: list[str]
) -> Iterator[Callable[[str], dict]]:
    """Yields a function that gets the data of a page of its API, which is empty while it starts."""
    address, config = f"{HOST}:{lab.plane.reserve_port()}", directory / "prometheus.yaml"
    scrape = {"job_name": job, "honor_labels": True, "static_configs": [{"targets": targets}]}
    pace = {"scrape_interval": "1s", "evaluation_interval": "1s"}
    config.write_text(json.dumps({"global": pace, "rule_files": [str(rules)], "scrape_configs": [scrape]}))
    flags = [
        f"--config.file={config}",
        f"--storage.tsdb.path={directory / 'data'}",
        f"--web.listen-address={address}",
    ]
    process = Process([binaries.prometheus() / "prometheus", *flags], directory / "prometheus.stderr")

    def query(page: str) -> dict:
        if not process.running:
            raise LabError(f"Prometheus exited:\n{process.tail()}")
        try:
            response = get_page(address, f"/api/v1/{page}")
        except urllib3.exceptions.HTTPError:
            return {}
        return response.json()["data"] if response.status == 200 else {}

    try:
        yield query
    finally:
        process.kill()
