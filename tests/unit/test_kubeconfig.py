import json
import socket

import pytest

from fleetlog.eventlog.capture.api import NoReply
from fleetlog.eventlog.capture.client import Client
from fleetlog.eventlog.capture.kubeconfig import BadKubeconfig


@pytest.fixture(autouse=True)
def _no_cluster(monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))
    for name in ("KUBECONFIG", "KUBERNETES_SERVICE_HOST"):
        monkeypatch.delenv(name, raising=False)


def write(path, server, **overrides):
    config = {
        "current-context": "main",
        "contexts": [
            {"name": name, "context": {"cluster": name, "user": "me"}} for name in ("main", "other")
        ],
        "clusters": [
            {"name": "main", "cluster": {"server": server}},
            {"name": "other", "cluster": {"server": "https://other.invalid"}},
        ],
        "users": [{"name": "me", "user": {"token": "SECRET"}}],
    }
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps(config | overrides))
    return str(path)


def test_the_flag_outranks_the_environment_which_outranks_the_home_directory(monkeypatch, tmp_path):
    write(tmp_path / ".kube/config", "https://home.invalid")
    assert Client().server == "https://home.invalid"
    monkeypatch.setenv("KUBECONFIG", f"{tmp_path}/absent:{write(tmp_path / 'env', 'https://env.invalid')}")
    assert Client().server == "https://env.invalid"
    assert Client(write(tmp_path / "flag", "https://flag.invalid")).server == "https://flag.invalid"
    assert Client(context="other").server == "https://other.invalid"


def test_a_mistyped_path_never_falls_back_to_another_cluster(monkeypatch, tmp_path):
    with pytest.raises(BadKubeconfig, match="No cluster is configured"):
        Client()
    write(tmp_path / ".kube/config", "https://home.invalid")
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "pod.invalid")
    with pytest.raises(BadKubeconfig, match=r"no kubeconfig at .*typo"):
        Client(str(tmp_path / "typo"))


@pytest.mark.parametrize("text", ["", "just words", "{: [", "clusters: 3", "\x00"])
def test_a_malformed_file_is_named(tmp_path, text):
    (tmp_path / "config").write_text(text)
    with pytest.raises(BadKubeconfig, match="Cannot use the kubeconfig"):
        Client(str(tmp_path / "config"))


@pytest.mark.parametrize(
    "overrides",
    [
        {"current-context": "absent"},
        {"clusters": [{"name": "main", "cluster": {}}]},
        {"users": [{"name": "me", "token": "SECRET"}]},
        {"users": [{"name": "me", "user": {"token": "SECRET", "as": "reader"}}]},
    ],
)
def test_an_unusable_file_is_refused_without_quoting_credentials(tmp_path, overrides):
    with pytest.raises(BadKubeconfig) as raised:
        Client(write(tmp_path / "config", "https://main.invalid", **overrides))
    assert "SECRET" not in str(raised.value)


def test_an_unreachable_server_is_named(tmp_path):
    with socket.socket() as unanswered:
        unanswered.bind(("127.0.0.1", 0))
        server = f"https://127.0.0.1:{unanswered.getsockname()[1]}"
        with pytest.raises(NoReply, match=rf"No reply from {server}: \[Errno \d+\] Connection refused\n"):
            Client(write(tmp_path / "config", server)).request("GET", "/version")
