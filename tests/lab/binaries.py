"""Fetch etcd, the Kubernetes binaries and Helm from conda-forge, once per user."""

import asyncio
import os
import platform
import shutil
import sys
from pathlib import Path

from tests.lab.errors import LabUnavailableError

KUBERNETES_VERSION = "1.34.3"
PACKAGES = [f"kubernetes-server={KUBERNETES_VERSION}", f"kubernetes-client={KUBERNETES_VERSION}", "etcd=3.4"]
HELM_VERSION = "4.2.0"


def cache_directory() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "fleetlog-lab"


def fetch() -> Path:
    """Return the directory that holds etcd and the Kubernetes binaries."""
    return _cached(f"kubernetes-{KUBERNETES_VERSION}", PACKAGES)


def helm() -> Path:
    return _cached(f"helm-{HELM_VERSION}", [f"kubernetes-helm={HELM_VERSION}"]) / "helm"


def _cached(name: str, packages: list[str]) -> Path:
    """Each set has a directory of its own, so that adding one leaves running labs alone."""
    if sys.platform != "linux":
        raise LabUnavailableError(f"The control plane needs Linux, and this is {platform.system()}.")
    import fcntl  # Not on every OS.

    cache = cache_directory()
    prefix = cache / f"{name}-{platform.machine()}"
    try:
        cache.mkdir(parents=True, exist_ok=True)
        with (cache / "lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not prefix.exists():
                _install(prefix, packages)
    except Exception as error:  # rattler's errors share no base class.
        raise LabUnavailableError(
            f"Cannot fetch {name} from conda-forge into {cache}: {error}\n"
            "Check the network and the free space, or set XDG_CACHE_HOME to another directory."
        ) from error
    return prefix / "bin"


def _install(prefix: Path, packages: list[str]) -> None:
    """Install beside `prefix` and rename, so that an interrupted download never looks complete."""
    import rattler

    partial = prefix.with_name("partial")
    shutil.rmtree(partial, ignore_errors=True)
    print(f"Fetching {', '.join(packages)} into {prefix}", file=sys.stderr)

    async def install() -> None:
        records = await rattler.solve(
            ["conda-forge"],
            packages,
            gateway=rattler.Gateway(cache_dir=partial / "index"),
            virtual_packages=rattler.VirtualPackage.detect(),
        )
        await rattler.install(records, partial / "env", cache_dir=partial / "packages", show_progress=False)

    asyncio.run(install())
    (partial / "env").rename(prefix)
    shutil.rmtree(partial)
