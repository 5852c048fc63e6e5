"""`cluster:` as a FILE, with what a real API server and kubelet cannot be made to do at will."""

import gzip
import json
from datetime import UTC, datetime, timedelta

import pytest

from fleetlog.cli.options.times import past_time
from fleetlog.cli.remote import fetch
from fleetlog.eventlog.files.recording import write_recording
from fleetlog.reconciler.replay.window import window
from tests.sim.plan import Fault
from tests.support.cli import as_json, fleetlog
from tests.support.released import RELEASED
from tests.support.replicas import CORRUPT_DISK, LOG, Cluster, chart_pod, exited, frames, simulated
from tests.support.tls_server import NAME, serve_tls

PODS = ["fleetlog-0", "fleetlog-1"]
CRASH = Fault("crash", at=60, seconds=200, when="after commit pod")
WINDOW = ["--since=2026-01-01T10:00:30Z", "--until=2026-01-01T10:20:00Z"]


@pytest.fixture
def server(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with serve_tls(tmp_path) as started:
        yield started


@pytest.fixture
def cluster(server, tmp_path, monkeypatch):
    """The first replica deletes a member's Pod and crashes. The second deletes its claim."""
    found = Cluster(server)
    monkeypatch.setenv("KUBECONFIG", found.kubeconfig)
    for pod, entries in zip(PODS, simulated(CORRUPT_DISK, CRASH, skew_seconds=5), strict=True):
        found.pods.append(chart_pod(pod))
        found.logs[pod] = tmp_path / f"{pod}.jsonl"
        write_recording(found.logs[pod], entries)
    return found


@pytest.fixture
def canned(cluster):
    """Each replica sends its whole log, which saves starting a process."""
    for pod, log in cluster.logs.items():
        cluster.instead[pod] = lambda _, log=log: exited(log.read_bytes())
    return cluster


def refusal(*arguments):
    result = fleetlog(*arguments)
    assert result.exit_code == 2, result.output
    return result.stderr


def deleted(replay):
    return [action["target"] for action in replay["actions"] if action["type"] == "delete"]


def test_an_export_has_both_leaders_deletions_and_only_the_window_is_fetched(cluster):
    result = fleetlog("export", "cluster:", "joined.jsonl.gz", "--since=2026-01-01T10:10:00Z", WINDOW[1])
    assert "Warning" not in result.stderr
    assert "It covers 2026-01-01T10:10:00Z to" in result.stderr

    replay = as_json("replay", "joined.jsonl.gz")
    assert replay["identical"]
    assert deleted(replay) == ["Pod/ledger-1", "PersistentVolumeClaim/data-ledger-1"]
    asked = ["--since=2026-01-01T10:06:00Z", "--until=2026-01-01T10:24:00Z", "--gzip"]
    assert cluster.commands == [(pod, ["fleetlog", "export", LOG, "-", *asked]) for pod in PODS]


def test_replay_verifies_each_replicas_own_log(canned):
    replicas = as_json("replay", "cluster:", *WINDOW)["replicas"]
    assert [deleted(replicas[pod]) for pod in PODS] == [
        ["Pod/ledger-1"],
        ["PersistentVolumeClaim/data-ledger-1"],
    ]

    log = canned.logs[PODS[0]]
    log.write_text(log.read_text().replace('"intent":"replace"', '"intent":"wait"'))
    result = fleetlog("replay", "cluster:", *WINDOW)
    assert result.exit_code == 1
    first, second = result.stdout.split("\nfleetlog-1\n")
    assert "differs in intent" in first and ": identical." in second


def test_a_report_tells_the_incident_and_where_it_comes_from(canned, tmp_path):
    assert fleetlog("report", "cluster:", "incident.md", *WINDOW).exit_code == 0
    text = (tmp_path / "incident.md").read_text()
    assert "From cluster:celld-system/fleetlog, " in text
    assert "deleted claim data-ledger-1" in text
    assert "From the logs of fleetlog-0 and fleetlog-1." in text


def test_a_past_time_needs_no_file_and_keeps_to_the_namespace_of_the_context(canned):
    at = "--at=2026-01-01T10:05:00Z"
    [pod] = as_json("why", "ledger-1", "-n", "fleets", at)["pods"]
    assert pod == as_json("why", "ledger-1", "-f", canned.logs[PODS[0]], at)["pods"][0]
    assert as_json("status", at)["workloads"] == []
    assert len(as_json("status", "-f", "cluster:", at)["workloads"]) == 1
    assert "-f cluster: " in fleetlog("status", "-f", "cluster:", at, "--context=c").stdout
    assert "is in the future" in refusal("why", "--at=2999-01-01T00:00:00Z")


def test_a_replica_that_led_throughout_is_the_only_one_asked(cluster):
    assert (
        fleetlog(
            "export", "cluster:", "-", "--since=2026-01-01T10:05:00Z", "--until=2026-01-01T10:06:00Z"
        ).exit_code
        == 0
    )
    assert [pod for pod, _ in cluster.commands] == PODS[:1]


def test_without_since_it_reads_a_day_and_says_where_the_history_begins(canned):
    result = fleetlog("timeline", "cluster:", "ledger", WINDOW[1])
    assert "--since=2025-12-31T10:16:00Z" in canned.commands[0][1]
    assert "one day of history" in result.stderr
    assert "The history begins only at 2026-01-01T10:00:00Z." in result.stderr


def whole(cluster):
    return cluster.logs[PODS[0]].read_bytes()


BROKEN = {
    "The connection broke": lambda cluster: frames(1, whole(cluster))[:50_000],
    "The connection broke before": lambda cluster: frames(1, whole(cluster)),
    "was cut short": lambda cluster: exited(whole(cluster)[:50_000]),
    "cannot be unpacked": lambda cluster: exited(gzip.compress(whole(cluster))[:-9]),
    "neither a fleetlog log": lambda cluster: exited(b"SQLite format 3\0"),
    "unpacks to more than": lambda cluster: exited(gzip.compress(whole(cluster)[:200] + b" " * 2**25)),
    "failed there: Error: gone": lambda cluster: exited(
        whole(cluster), b"\x1b[2JError: gone", succeeded=False
    ),
}


@pytest.mark.parametrize("said", BROKEN)
def test_a_replica_that_fails_is_named_with_the_time_whose_decisions_are_missing(canned, said):
    canned.instead[PODS[0]] = lambda _: BROKEN[said](canned)
    result = fleetlog("export", "cluster:", "-", *WINDOW)
    assert result.exit_code == 0
    note = json.loads(result.stdout.partition("\n")[0])["note"]
    for text in (result.stderr, note):
        assert "The log of fleetlog-0 is missing. " in text and said in text
        assert "is a leader's from 2026-01-01T10:00:30Z to 2026-01-01T10:11:" in text
        assert "\x1b" not in text


def test_an_endless_answer_is_cut_off(canned, monkeypatch):
    monkeypatch.setattr(fetch, "TOTAL_BYTES", 1000)
    assert refusal("timeline", "cluster:", *WINDOW).count("past the limits") == 2


def test_a_stopped_replica_is_not_asked_and_a_new_one_says_what_it_has(cluster):
    cluster.pods[0] = chart_pod(PODS[0], state={"waiting": {"reason": "CrashLoopBackOff"}})
    entries = simulated(CORRUPT_DISK, CRASH, skew_seconds=5)[1]
    write_recording(
        cluster.logs[PODS[1]], window(entries, datetime(2026, 1, 1, 10, 30, tzinfo=UTC)), overwrite=True
    )
    said = refusal("timeline", "cluster:", *WINDOW)
    assert "The log of fleetlog-0 is missing. Its container is not running (CrashLoopBackOff)." in said
    assert "The log of fleetlog-1 covers 2026-01-01T10:30:00Z to " in said
    assert [pod for pod, _ in cluster.commands] == PODS[1:]


def test_a_pod_of_the_first_release_is_read_and_its_values_are_masked(cluster):
    old = gzip.decompress((RELEASED / "1/literal-env.jsonl.gz").read_bytes())
    unknown = exited(errors=b"Error: No such option '--gzip'.", succeeded=False)
    cluster.instead[PODS[0]] = lambda command: unknown if "--gzip" in command else exited(old)
    result = fleetlog("export", "cluster:celld-system/fleetlog-0", "-", "--since=2020-01-01T00:00:00Z")
    assert b"MARKER" in old
    assert "[withheld 0." in result.stdout and "MARKER" not in result.stdout


def test_among_several_releases_none_is_guessed(canned):
    canned.pods.append(chart_pod("history-0", "shop", args=("record", LOG, "--all-namespaces")))
    canned.instead["history-0"] = canned.instead[PODS[1]]
    assert "cluster:celld-system/fleetlog, cluster:shop/history" in refusal("timeline", "cluster:")
    assert "Choose from: cluster:shop/history" in refusal("timeline", "cluster:shop/histroy")
    assert "install the chart" in refusal("timeline", "cluster:empty")
    assert "names no release" in refusal("timeline", "cluster:../secrets")
    assert canned.commands == []
    assert as_json("timeline", "cluster:shop", *WINDOW)["members"]
    assert [pod for pod, _ in canned.commands] == ["history-0"]


@pytest.mark.parametrize(
    "change",
    [
        lambda pod: pod["metadata"].update(ownerReferences=[]),
        lambda pod: pod["metadata"]["ownerReferences"][0].update(name="kafka"),
        lambda pod: pod["metadata"].update(name="fleetlog-debug"),
        lambda pod: pod["spec"].update(serviceAccountName="default"),
        lambda pod: pod["spec"]["containers"][0].update(name="broker"),
        lambda pod: pod["spec"]["containers"][0].update(command=["sh"]),
        lambda pod: pod["spec"]["containers"][0].update(args=["run", "--log=--force"]),
    ],
)
def test_a_pod_that_only_has_the_labels_is_never_entered(cluster, change):
    del cluster.pods[1]
    change(cluster.pods[0])
    assert "No release of fleetlog has a Pod in this cluster" in refusal("timeline", "cluster:")
    assert cluster.commands == []


def test_who_may_not_list_everywhere_gets_the_usual_namespace_or_is_told_to_name_one(canned):
    canned.forbidden = ("/v1/pods", "default/pods")
    assert as_json("timeline", "cluster:", *WINDOW)["members"]
    canned.forbidden = ("/pods",)
    assert "give cluster:NAMESPACE" in refusal("timeline", "cluster:")
    assert "namespace: ops}" in refusal("timeline", "cluster:ops")


def test_the_command_goes_through_the_proxy_as_the_user_that_is_asked_for(canned, server):
    server.kubeconfig(server=f"https://{NAME}", proxy_url=f"http://{server.address}")
    assert as_json("timeline", "cluster:", *WINDOW, "--as=jo", "--as-group=a", "--as-group=b")["members"]
    assert len(server.tunnels) == 3
    for headers in canned.headers:
        assert (headers["Authorization"], headers["Impersonate-User"]) == ("Bearer static", "jo")
        assert headers.get_all("Impersonate-Group") == ["a", "b"]


def test_a_file_of_that_name_is_neither_mistaken_nor_replaced(cluster, tmp_path):
    file = cluster.logs[PODS[0]].rename(tmp_path / "cluster:")
    before = file.read_bytes()
    assert "write ./cluster:" in refusal("timeline", "cluster:")
    assert "cannot be written" in refusal("export", "sample:hold", "cluster:", "--force")
    assert "Cannot write a log" in refusal("record", "cluster:")
    assert "Save it first" in refusal("show", "cluster:", "1")
    assert "Write -f cluster:" in refusal("why", "cluster:")
    assert as_json("timeline", "./cluster:")["members"]
    assert (file.read_bytes(), cluster.commands) == (before, [])


@pytest.mark.parametrize(("text", "hours"), [("-2h", 2), ("03:00", 7), ("23:00", 11), ("11:00+02:00", 1)])
def test_a_time_counts_back_from_now(text, hours):
    now = datetime(2026, 1, 2, 10, tzinfo=UTC)
    assert past_time(text, now) == now - timedelta(hours=hours)
