"""`python -m tests.lab.capture [NAMES]`: play incidents at the real timers and write recordings/."""

import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import click

from tests.lab.binaries import KUBERNETES_VERSION
from tests.lab.controller import fleetlog
from tests.lab.controlplane import EVICTION_SECONDS, NODE_GRACE_SECONDS
from tests.lab.errors import LabError
from tests.lab.incidents import INCIDENTS
from tests.lab.lab import start_lab
from tests.lab.process import ROOT, tethered
from tests.lab.scene import start_scene

PROVENANCE = (
    f"Real: etcd, the Kubernetes {KUBERNETES_VERSION} API server, scheduler and controller manager, "
    "and fleetlog with its default timers. Stand-ins: the kubelets and the CSI provisioner, so no "
    f"container ran and no disk existed. Shortened: the node grace period ({NODE_GRACE_SECONDS} s) "
    f"and the default eviction tolerations ({EVICTION_SECONDS} s)."
)


def capture(name: str) -> None:
    def say(line: str) -> None:
        click.echo(f"{name}: {line}", err=True)

    incident, recording = INCIDENTS[name], ROOT / "recordings" / f"{name}.jsonl.gz"
    with tempfile.TemporaryDirectory(prefix="fleetlog-capture-") as directory:
        log = Path(directory) / "fleetlog.db"
        with start_lab() as lab, start_scene(lab, log, narrator=say) as scene:
            incident(scene)
            scene.controller.stop()
        fleetlog("replay", log)
        fleetlog("export", log, recording, "--force", f"--note={incident.__doc__} {PROVENANCE}")
    say(f"Wrote {recording.relative_to(ROOT)}.")


def capture_concurrently(names: list[str]) -> list[str]:
    """Give each incident a process and a lab, and return those that failed."""
    command = [sys.executable, "-m", "tests.lab.capture"]
    children = {name: subprocess.Popen(tethered([*command, name]), cwd=ROOT) for name in names}
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches the children; let them clean up.
    return [name for name, child in children.items() if child.wait() != 0]


@click.command()
@click.argument("names", nargs=-1, type=click.Choice(list(INCIDENTS)))
def main(names: tuple[str, ...]) -> None:
    """Capture the named incidents, or all of them, into recordings/."""
    if len(names) == 1:
        try:
            capture(*names)
        except LabError as error:
            raise click.ClickException(str(error)) from error
    elif failed := capture_concurrently(sorted(set(names or INCIDENTS))):
        raise click.ClickException(f"Not captured: {', '.join(failed)}. Their recordings are unchanged.")


if __name__ == "__main__":
    main()
