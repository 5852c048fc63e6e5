"""Fetch the lab's programs, once per user: from conda-forge, or else from Debian."""

import asyncio
import os
import platform
import shutil
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

from tests.lab.errors import LabUnavailableError

KUBERNETES_VERSION = os.environ.get("LAB_KUBERNETES_VERSION", "1.34.3")
PACKAGES = [f"kubernetes-server={KUBERNETES_VERSION}", f"kubernetes-client={KUBERNETES_VERSION}", "etcd=3.4"]
HELM_VERSION = "4.2.0"
K9S_VERSION = "0.50.18"
ARGOCD_VERSION = "3.4.3"
RUNTIME_PACKAGES = ["containerd", "runc", "busybox-static", "containernetworking-plugins"]
NETWORK_PLUGINS = ["bridge", "host-local", "loopback"]
RUNTIME_PROGRAMS = ["containerd", "containerd-shim-runc-v2", "ctr", "runc", "busybox", *NETWORK_PLUGINS]
IMAGE_PYTHON_VERSION = "3.11"
BUILDER_PACKAGES = ["buildah", "libassuan0", "libdevmapper1.02.1", "libgpg-error0", "libgpgme11"]


def cache_directory() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "fleetlog-lab"


def fetch() -> Path:
    """Return the directory that holds etcd and the Kubernetes binaries."""
    return _cached(f"kubernetes-{KUBERNETES_VERSION}", PACKAGES, _install_from_conda_forge)


def helm() -> Path:
    return (
        _cached(f"helm-{HELM_VERSION}", [f"kubernetes-helm={HELM_VERSION}"], _install_from_conda_forge)
        / "helm"
    )


def k9s() -> Path:
    return _cached(f"k9s-{K9S_VERSION}", [f"k9s={K9S_VERSION}"], _install_from_conda_forge) / "k9s"


def argocd() -> Path:
    version = ARGOCD_VERSION
    return _cached(f"argocd-cli-{version}", [f"argocd-cli={version}"], _install_from_conda_forge) / "argocd"


def prometheus() -> Path:
    """Return the directory that holds prometheus and promtool. conda-forge's package lacks the second."""
    return _cached("prometheus", ["prometheus"], _unpack_usr)


def container_runtime() -> Path:
    """Return the directory that holds containerd, runc, busybox and the network plugins."""
    return _cached("container-runtime", RUNTIME_PACKAGES, _unpack_runtime)


def image_python() -> Path:
    """Return the directory that holds the Python of the image's base."""
    version = IMAGE_PYTHON_VERSION
    return _cached(f"python-{version}", [f"python={version}", "libstdcxx"], _install_from_conda_forge)


def image_builder() -> Path:
    """Return the directory that holds buildah. Its libraries are under `lib`, beside that."""
    return _cached("image-builder", BUILDER_PACKAGES, _unpack_usr)


def _cached(name: str, packages: list[str], install: Callable[[Path, list[str]], None]) -> Path:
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
                # Beside `prefix` at first, so that an interrupted download never looks complete.
                partial = cache / "partial"
                shutil.rmtree(partial, ignore_errors=True)
                print(f"Fetching {', '.join(packages)} into {prefix}", file=sys.stderr)
                install(partial, packages)
                (partial / "env").rename(prefix)
                shutil.rmtree(partial)
    except Exception as error:  # rattler's errors share no base class.
        raise LabUnavailableError(
            f"Cannot fetch {name} into {cache}: {error}\n"
            "Check the network and the free space, or set XDG_CACHE_HOME to another directory."
        ) from error
    return prefix / "bin"


def _install_from_conda_forge(partial: Path, packages: list[str]) -> None:
    import rattler

    async def install() -> None:
        records = await rattler.solve(
            ["conda-forge"],
            packages,
            gateway=rattler.Gateway(cache_dir=partial / "index"),
            virtual_packages=rattler.VirtualPackage.detect(),
        )
        await rattler.install(records, partial / "env", cache_dir=partial / "packages", show_progress=False)

    asyncio.run(install())


def _unpack_from_debian(partial: Path, packages: list[str]) -> None:
    """Unpacking needs no root, and starts no service as installing would."""
    partial.mkdir()
    command = ["apt-get", "download", *packages]
    download = subprocess.run(command, cwd=partial, capture_output=True, text=True, check=False)
    if download.returncode != 0:
        raise LabUnavailableError(f"{download.stderr}Run `apt-get update` if the package lists are old.")
    for package in partial.glob("*.deb"):
        subprocess.run(["dpkg-deb", "--extract", package, partial / "root"], check=True)


def _unpack_usr(partial: Path, packages: list[str]) -> None:
    _unpack_from_debian(partial, packages)
    for directory in partial.glob("root/lib"):
        shutil.copytree(directory, partial / "root/usr/lib", symlinks=True, dirs_exist_ok=True)
    (partial / "root/usr").rename(partial / "env")


def _unpack_runtime(partial: Path, packages: list[str]) -> None:
    _unpack_from_debian(partial, packages)
    programs = partial / "env/bin"
    programs.mkdir(parents=True)
    for directory in ("bin", "usr/bin", "usr/sbin", "usr/lib/cni"):
        for program in (partial / "root" / directory).glob("*"):
            if program.name in RUNTIME_PROGRAMS:
                shutil.copy(program, programs)
