"""Find a cluster and credentials in kubectl's order: the flag, KUBECONFIG, ~/.kube/config, the Pod."""

import os
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit
from urllib.request import getproxies

from kubernetes import client, config

from fleetlog.eventlog.errors import FleetlogError

_POD_NAMESPACE = Path("/var/run/secrets/kubernetes.io/serviceaccount/namespace")


class BadKubeconfig(FleetlogError):
    pass


def load_configuration(kubeconfig: str | None, context: str | None) -> Any:
    """A `kubernetes.client.Configuration`. No file is changed, and no global is set."""
    configuration = client.Configuration()
    configuration.host = ""  # The default is localhost, which nobody asked for.
    paths = _paths(kubeconfig)
    if _any_exists(paths):
        _load_files(configuration, paths, context)
    elif "KUBERNETES_SERVICE_HOST" in os.environ and not kubeconfig and not context:
        _load_service_account(configuration)
    else:
        raise BadKubeconfig(
            f"No cluster is configured: there is no kubeconfig at {paths}.",
            "Name one with --kubeconfig or KUBECONFIG.",
        )
    return configuration


def context_namespace(kubeconfig: str | None, context: str | None) -> str:
    """The namespace that kubectl uses without -n. Call it once `load_configuration` has accepted the two."""
    paths = _paths(kubeconfig)
    if not _any_exists(paths):
        own = _POD_NAMESPACE.read_text().strip() if _POD_NAMESPACE.exists() else ""
        return os.environ.get("POD_NAMESPACE") or own or "default"
    merged = config.kube_config.KubeConfigMerger(paths).config
    chosen = merged["contexts"].get_with_name(context or merged["current-context"])
    return str(chosen["context"].safe_get("namespace") or "default")


def _paths(kubeconfig: str | None) -> str:
    return kubeconfig or os.environ.get("KUBECONFIG") or str(Path.home() / ".kube" / "config")


def _any_exists(paths: str) -> bool:
    return any(Path(path).expanduser().exists() for path in paths.split(os.pathsep) if path)


def _load_files(configuration: Any, paths: str, context: str | None) -> None:
    next_step = "Check it with `kubectl config get-contexts`, or pass another --kubeconfig or --context."
    try:
        config.load_kube_config(paths, context, configuration, persist_config=False)
        server = urlsplit(configuration.host)
    except Exception as error:  # The loader validates little, so a malformed file can raise anything.
        # Its messages go on to quote the whole entry, credentials included.
        problem = str(error).partition("/{")[0]
        raise BadKubeconfig(f"Cannot use the kubeconfig {paths}: {problem}", next_step) from error
    if server.scheme not in ("http", "https") or not server.hostname:
        raise BadKubeconfig(f"The kubeconfig {paths} names no https:// server for this context.", next_step)
    if server.hostname in ("localhost", "127.0.0.1", "::1") and configuration.proxy in getproxies().values():
        configuration.proxy = None  # Like kubectl, never send loopback to the environment's proxy.


def _load_service_account(configuration: Any) -> None:
    try:
        config.load_incluster_config(configuration)
    except (config.ConfigException, OSError) as error:
        raise BadKubeconfig(
            f"Cannot use this Pod's service account: {error}",
            "Set automountServiceAccountToken on the Pod, or pass --kubeconfig.",
        ) from error
