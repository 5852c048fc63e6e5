"""The chart's alerts, in the real promtool and the real Prometheus."""

import re
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta

import pytest
import yaml

from tests.lab import chart, plain
from tests.lab.api import MERGE, NAMESPACE, path
from tests.lab.errors import LabError
from tests.lab.fleet import Fleet
from tests.lab.objects import condition, is_ready
from tests.lab.prometheus import promtool, running_prometheus
from tests.lab.replica import Replica

ALERTING = "metrics.serviceMonitor.enabled=true,metrics.prometheusRule.enabled=true"
CONTROLLER, RECORDER = "healStatefulSets=true", "mode=recorder"
JOB = "celld-system/fleetlog"
MINUTES = 100
ALL = f"0-{MINUTES}"
OURS = 'namespace="celld-system"'
FLEET = 'namespace="shop", fleet="cells"'
PLAIN = 'namespace="shop", statefulset="kafka"'
CAUSE = 'namespace="shop", workload="kafka", cause="crash"'
DOWN, STUCK, RISK = "FleetlogMemberDown", "FleetlogMemberStuck", "FleetlogMemberStuckIfRestarted"


def spec_of(*values, **where):
    (rule,) = chart.of_kind(chart.render(ALERTING, *values, **where), "PrometheusRule")
    return rule["spec"]


def alerts_of(*values):
    return {rule["alert"]: rule for group in spec_of(*values)["groups"] for rule in group["rules"]}


def written(file, content):
    file.write_text(yaml.safe_dump(content))
    return file


def minutes(spans):
    pairs = (map(int, span.split("-")) for span in spans.split())
    return [minute for first, last in pairs for minute in range(first, last + 1)]


def series(name, labels, spans, value=1, pod=0, job=JOB):
    """A sample each minute of the spans. `value` may be a function of the minutes since the span began."""
    found = {}
    for span in map(minutes, spans.split()):
        found |= {at: value(at - span[0]) if callable(value) else value for at in span}
    values = " ".join(str(found.get(at, "stale")) for at in range(MINUTES + 1))
    return {"series": f'{name}{{job="{job}", pod="fleetlog-{pod}", {labels}}}', "values": values}


def reporting(spans=ALL, **of):
    known = (series("fleetlog_members_known", f'check="{it}"', spans, **of) for it in ("down", "at-risk"))
    return [series("fleetlog_leader", OURS, spans, **of), *known]


def outage(spans, *gauges, **of):
    timed = series("fleetlog_members_down_seconds", CAUSE, spans, lambda minute: 60 * minute, **of)
    return [timed, *(series(f"fleetlog_members_{it}", CAUSE, spans, **of) for it in ("down", *gauges))]


def troubles(spans, **of):
    return [
        *reporting(spans, **of),
        *outage(spans, "at_risk", **of),
        series("celld_fleet_ready_replicas", FLEET, spans, 0, **of),
        series("celld_fleet_blocked", FLEET, spans, **of),
        series("celld_fleet_replacement_deadline_timestamp_seconds", FLEET, spans, 9000, **of),
        series("fleetlog_replacement_deadline_timestamp_seconds", PLAIN, spans, 9000, **of),
    ]


def blind(spans, pod=0):
    age = series("fleetlog_feed_age_seconds", f'{OURS}, kind="Pod"', spans, lambda it: 60 * (it + 1), pod)
    return [age, series("fleetlog_members_known", 'check="down"', spans, 0, pod)]


def sighted(spans):
    return [series("fleetlog_members_known", 'check="down"', spans)]


STALE = f'{OURS}, kind="Pod", pod="fleetlog-0"'
# The chart's values, the series, and the minutes in which each alert fires. No other may fire.
CASES = {
    "an ordinary start": (
        CONTROLLER,
        [*reporting("2-100"), *outage("3-16"), series("celld_fleet_ready_replicas", FLEET, "3-7", 0)],
        {},
    ),
    "a rollout of an hour": (CONTROLLER, [*reporting(), *outage("0-14 15-29 30-44 45-59")], {}),
    "a short drain": (RECORDER, [*reporting(), series("fleetlog_members_at_risk", CAUSE, "0-29")], {}),
    "two recorders, and a member that is stuck": (
        RECORDER,
        [*reporting(), *reporting(pod=1), *outage("10-40", "stuck"), *outage("11-41", "stuck", pod=1)],
        {(STUCK, CAUSE): "15-41"},
    ),
    "a failover, after which the new leader counts from zero": (
        CONTROLLER,
        [*troubles("0-40"), *troubles("43-60", pod=1), *reporting("61-100", pod=1)],
        {
            (DOWN, CAUSE): "15-60",
            (RISK, CAUSE): "30-60",
            ("CelldFleetUnavailable", FLEET): "5-60",
            ("CelldFleetBlocked", FLEET): "15-60",
            ("CelldFleetReplacementPending", FLEET): "2-60",
            ("FleetlogReplacementPending", PLAIN): "2-60",
        },
    ),
    "a watch that breaks before the member has been down for long": (
        RECORDER,
        [*sighted("0-9"), *outage("0-9"), *blind("10-100")],
        {("FleetlogFeedStale", STALE): "18-100"},
    ),
    "a watch that breaks while an alert fires": (
        RECORDER,
        [*sighted("0-9"), *outage("0-9", "stuck"), *blind("10-100")],
        {(STUCK, CAUSE): "5-69", ("FleetlogFeedStale", STALE): "18-100"},
    ),
    "one recorder is blind, and the other sees the member return": (
        RECORDER,
        [*sighted("0-19"), *outage("0-19"), *blind("20-100"), *reporting(pod=1), *outage("0-30", pod=1)],
        {(DOWN, CAUSE): "15-30", ("FleetlogFeedStale", STALE): "28-100"},
    ),
    "a check that fails": (
        RECORDER,
        [*sighted(ALL), series("fleetlog_members_known", 'check="at-risk"', "0-20", 0)],
        {("FleetlogMembersUnknown", OURS): "10-20"},
    ),
    "a release that stands by, beside one that leads": (
        CONTROLLER,
        [series("fleetlog_leader", OURS, ALL, 0), *troubles(ALL, job="other/fleetlog")],
        {("FleetlogNoLeader", OURS): "5-100"},
    ),
    "a replica is gone": (RECORDER, reporting(), {("FleetlogReplicaMissing", OURS): "30-100"}),
}


def unit_test(case):
    values, given, expected = CASES[case]
    replicas = [0] if case == "a replica is gone" else [0, 1]
    merged = {}  # A series may be given in parts.
    for it in (*given, *(series("up", OURS, ALL, pod=pod) for pod in replicas)):
        pairs = zip(merged.get(it["series"], it["values"]).split(), it["values"].split(), strict=True)
        merged[it["series"]] = " ".join(old if new == "stale" else new for old, new in pairs)
    rules = alerts_of(values)

    def firing(minute):
        for (alert, labels), spans in expected.items():
            own = f'alertname="{alert}", severity="{rules[alert]["labels"]["severity"]}"'
            if minute in minutes(spans):
                yield {"labels": f'ALERTS{{{own}, alertstate="firing", {labels}}}', "value": 1}

    return {
        "interval": "1m",
        "input_series": [{"series": name, "values": samples} for name, samples in merged.items()],
        "promql_expr_test": [
            {"expr": 'ALERTS{alertstate="firing"}', "eval_time": f"{at}m", "exp_samples": list(firing(at))}
            for at in minutes(ALL)
        ],
    }


@pytest.mark.parametrize("case", CASES)
def test_exactly_these_alerts_fire(case, tmp_path):
    rules = written(tmp_path / "rules.yaml", spec_of(CASES[case][0]))
    promtool(
        "test",
        "rules",
        written(tmp_path / "test.yaml", {"rule_files": [str(rules)], "tests": [unit_test(case)]}),
    )


def test_a_shard_without_a_leader_does_not_prolong_another_shards_alert(tmp_path):
    test = unit_test("two recorders, and a member that is stuck")
    test["input_series"] += [series("up", OURS, ALL, pod=pod, job="blind/fleetlog") for pod in (0, 1)]
    files = [
        str(written(tmp_path / f"{namespace}.yaml", {"groups": [group | {"name": namespace}]}))
        for namespace in ("celld-system", "blind")
        for group in spec_of(RECORDER, namespace=namespace)["groups"]
    ]
    promtool("test", "rules", written(tmp_path / "test.yaml", {"rule_files": files, "tests": [test]}))


def test_every_alert_fires_in_some_case_and_only_an_outage_of_service_is_critical():
    alerts = alerts_of(CONTROLLER)
    assert {alert for *_, expected in CASES.values() for alert, _ in expected} == alerts.keys()
    critical = {name for name, rule in alerts.items() if rule["labels"]["severity"] == "critical"}
    assert critical == {"CelldFleetUnavailable", "FleetlogNoLeader"}


@pytest.mark.parametrize("mode", ["controller", "statefulsets", "recorder"])
def test_each_modes_rules_are_valid_and_cover_any_workload(mode, tmp_path):
    promtool("check", "rules", "--lint-fatal", written(tmp_path / "rules.yaml", spec_of(f"mode={mode}")))
    assert {DOWN, STUCK, RISK} <= alerts_of(f"mode={mode}").keys()


def test_each_alert_carries_its_entry_and_links_to_it_if_the_page_has_an_address():
    _, *parts = re.split(r"^## (.*)\n", (chart.CHART / "alerts.md").read_text(), flags=re.M)
    entries = dict(zip(parts[::2], map(str.strip, parts[1::2]), strict=True))
    plain_alerts, page = alerts_of(CONTROLLER), "https://example.com/alerts.md"
    assert {name: rule["annotations"]["runbook"] for name, rule in plain_alerts.items()} == entries
    assert not any("runbook_url" in rule["annotations"] for rule in plain_alerts.values())
    linked = alerts_of(CONTROLLER, f"metrics.prometheusRule.runbookUrl={page}")
    assert [it["annotations"]["runbook_url"] for it in linked.values()] == [
        f"{page}#{it.lower()}" for it in linked
    ]
    with pytest.raises(LabError, match="runbookUrl"):
        chart.render("metrics.prometheusRule.runbookUrl=alerts.md")


def strand_ten_minutes_ago(lab):
    lab.api.create(plain.statefulset())
    members = Fleet(lab.api)
    lab.wait_for(lambda: all(is_ready(members.pod(it)) for it in plain.MEMBERS), "the members to be Ready")
    plain.remove_zone(lab, members.zone(plain.VICTIM))
    lab.api.delete("Pod", plain.VICTIM, gracePeriodSeconds=0)
    lab.wait_for(lambda: members.refusal(plain.VICTIM), "the scheduler to refuse the member")
    since = f"{datetime.now(UTC) - timedelta(minutes=10):%Y-%m-%dT%H:%M:%SZ}"
    refused = condition(members.pod(plain.VICTIM), "PodScheduled") | {"lastTransitionTime": since}
    status = f"{path('Pod', plain.VICTIM)}/status"
    lab.api.request("PATCH", status, {"status": {"conditions": [refused]}}, MERGE)


def test_prometheus_scrapes_two_recorders_and_a_controller_and_fires_one_alert(lab, tmp_path):
    strand_ten_minutes_ago(lab)
    with ExitStack() as stack:
        replicas = []
        for number, mode in enumerate(["recorder", "recorder", "statefulsets"]):
            (volume := tmp_path / str(number)).mkdir()
            replicas.append(
                stack.enter_context(Replica(lab, chart.render(f"mode={mode}", namespace=mode), volume))
            )
        lab.wait_for(
            lambda: all("\nfleetlog_members_stuck{" in it.get("metrics", "/metrics") for it in replicas),
            "each to report the member",
        )
        promtool("check", "metrics", text=replicas[0].get("metrics", "/metrics"))
        rules, targets = (
            written(tmp_path / "rules.yaml", spec_of(RECORDER)),
            [it.addresses["metrics"] for it in replicas],
        )
        query = stack.enter_context(running_prometheus(lab, tmp_path, rules, JOB, targets))
        lab.wait_for(
            lambda: len(query("query?query=fleetlog_members_stuck").get("result", ())) == 3, "scrapes"
        )
        (alert,) = lab.wait_for(
            lambda: [it for it in query("alerts")["alerts"] if it["state"] == "firing"], "an alert to fire"
        )

    assert alert["labels"] == {
        "alertname": STUCK,
        "namespace": NAMESPACE,
        "workload": plain.NAME,
        "cause": "volume-node-affinity",
        "severity": "warning",
    }
    assert f'"fleetlog status -n {NAMESPACE} {plain.NAME}"' in alert["annotations"]["description"]
