"""Find a cluster and credentials in kubectl's order: the flag, KUBECONFIG, ~/.kube/config, the Pod."""

import base64
import os
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit
from urllib.request import getproxies_environment

import msgspec
from kubernetes import client, config
from kubernetes.client.rest import should_bypass_proxies
from msgspec import Struct

from fleetlog.eventlog.capture.credentials import Credential, NoCredential, bearer, read_secret
from fleetlog.eventlog.capture.exec_plugin import ExecPlugin
from fleetlog.eventlog.capture.transport import Endpoint
from fleetlog.eventlog.errors import FleetlogError

SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")
_LOOPBACK = "localhost,127.0.0.0/8,::1"  # Like kubectl, never send these to the environment's proxy.


class BadKubeconfig(FleetlogError):
    pass


class Access(Struct, frozen=True):
    endpoint: Endpoint
    fetch_credential: Callable[[], Credential]


def load_access(kubeconfig: str | None, context: str | None) -> Access:
    """No file is changed, and no global is set. The cluster is fixed from here on."""
    paths = _paths(kubeconfig)
    if _any_exists(paths):
        return _from_files(paths, context)
    if "KUBERNETES_SERVICE_HOST" in os.environ and not kubeconfig and not context:
        return _from_service_account()
    raise BadKubeconfig(
        f"No cluster is configured: there is no kubeconfig at {paths}.",
        "Name one with --kubeconfig or KUBECONFIG.",
    )


def context_namespace(kubeconfig: str | None, context: str | None) -> str:
    """The namespace that kubectl uses without -n. Call it once `load_access` has accepted the two."""
    paths = _paths(kubeconfig)
    if not _any_exists(paths):
        file = SERVICE_ACCOUNT / "namespace"
        own = file.read_text().strip() if file.exists() else ""
        return os.environ.get("POD_NAMESPACE") or own or "default"
    merged = config.kube_config.KubeConfigMerger(paths).config
    return str(_chosen(merged, context).safe_get("namespace") or "default")


def _paths(kubeconfig: str | None) -> str:
    return kubeconfig or os.environ.get("KUBECONFIG") or str(Path.home() / ".kube" / "config")


def _any_exists(paths: str) -> bool:
    return any(Path(path).expanduser().exists() for path in paths.split(os.pathsep) if path)


def _chosen(merged: Any, context: str | None) -> Any:
    return merged["contexts"].get_with_name(context or merged["current-context"])["context"]


def _from_files(paths: str, context: str | None) -> Access:
    next_step = "Check it with `kubectl config get-contexts`, or pass another --kubeconfig or --context."
    try:
        access = _read_files(paths, context)
        server = urlsplit(access.endpoint.server)
    except Exception as error:  # The loader validates little, so a malformed file can raise anything.
        # Its messages go on to quote the whole entry, credentials included.
        problem = str(error).partition("/{")[0]
        raise BadKubeconfig(f"Cannot use the kubeconfig {paths}: {problem}", next_step) from error
    if server.scheme not in ("http", "https") or not server.hostname:
        raise BadKubeconfig(f"The kubeconfig {paths} names no https:// server for this context.", next_step)
    return access


def _read_files(paths: str, context: str | None) -> Access:
    merged = config.kube_config.KubeConfigMerger(paths).config
    if merged is None:
        raise ValueError("it is empty.")
    chosen = _chosen(merged, context)
    cluster = merged["clusters"].get_with_name(chosen["cluster"])["cluster"].value
    name = chosen.safe_get("user")
    entry = merged["users"].get_with_name(name, safe=True) if name and merged.safe_get("users") else None
    user = entry["user"].value if entry and entry["user"] else {}
    directory = Path(entry.path).absolute().parent if entry else Path()
    if user.get("as"):  # Ignoring it would use more rights than the person meant to lend.
        raise ValueError("its user impersonates another (`as`), which is not supported.")
    # These two are kept from the loader, which would read them only once.
    token_file, plugin = user.pop("tokenFile", None), user.pop("exec", None)

    loaded = client.Configuration()
    loaded.host = ""  # The default is localhost, which nobody asked for.
    config.kube_config.KubeConfigLoader(merged, context, config_base_path=None).load_and_set(loaded)
    proxy = cluster.get("proxy-url") or _proxy_for(loaded.host)
    endpoint = Endpoint(loaded.host, loaded.ssl_ca_cert, loaded.verify_ssl, loaded.tls_server_name, proxy)
    if token_file:
        return Access(endpoint, partial(_token_in, directory / token_file, loaded))
    if plugin and not (loaded.api_key or loaded.cert_file):
        run = msgspec.convert(plugin, ExecPlugin).run
        return Access(endpoint, partial(run, directory, _cluster_info(cluster, endpoint)))
    return Access(endpoint, partial(_as_loaded, loaded, f"the kubeconfig {paths}"))


def _from_service_account() -> Access:
    loaded = client.Configuration()
    token, authority = SERVICE_ACCOUNT / "token", SERVICE_ACCOUNT / "ca.crt"
    try:
        loader = config.incluster_config.InClusterConfigLoader(token, str(authority), environ=os.environ)
        loader.load_and_set(loaded)
    except (config.ConfigException, OSError) as error:
        raise BadKubeconfig(
            f"Cannot use this Pod's service account: {error}",
            "Set automountServiceAccountToken on the Pod, or pass --kubeconfig.",
        ) from error
    endpoint = Endpoint(loaded.host, str(authority), proxy=_proxy_for(loaded.host))
    return Access(endpoint, partial(_token_in, token, loaded))


def _proxy_for(server: str) -> str | None:
    proxies = getproxies_environment()
    exempt = f"{_LOOPBACK},{proxies.get('no', '').replace('*.', '.')}"
    return None if should_bypass_proxies(server, exempt) else proxies.get(urlsplit(server).scheme)


def _token_in(file: Path, loaded: Any) -> Credential:
    token = read_secret(file).decode(errors="replace")
    return Credential(str(file), bearer(token, str(file)), _certificate(loaded))


def _as_loaded(loaded: Any, origin: str) -> Credential:
    try:
        header = loaded.get_api_key_with_prefix("BearerToken") or ""
    except Exception as error:  # This is where an auth-provider renews its token.
        raise NoCredential(f"Cannot renew the token in {origin}: {error}", "Log in again.") from error
    if header.startswith("Bearer "):
        header = bearer(header.removeprefix("Bearer ").strip(), origin)
    return Credential(origin, header, _certificate(loaded))


def _certificate(loaded: Any) -> bytes:
    return b"\n".join(read_secret(file) for file in (loaded.cert_file, loaded.key_file) if file)


def _cluster_info(cluster: dict[str, Any], endpoint: Endpoint) -> dict[str, Any]:
    """The cluster as an ExecCredential describes it."""
    keys = ("server", "tls-server-name", "insecure-skip-tls-verify", "proxy-url")
    info = {key: cluster[key] for key in keys if key in cluster}
    if endpoint.authority_file:
        authority = Path(endpoint.authority_file).read_bytes()
        info["certificate-authority-data"] = base64.b64encode(authority).decode()
    for extension in cluster.get("extensions") or ():
        if extension["name"] == "client.authentication.k8s.io/exec":
            info["config"] = extension["extension"]
    return info
