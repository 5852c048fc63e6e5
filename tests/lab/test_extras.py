"""Telemetry, export, routing and the mesh, made, changed and removed on the real API server."""

from contextlib import closing, contextmanager

from tests.lab import extras, sidecars
from tests.lab.api import MERGE, path
from tests.lab.audit import Audit
from tests.lab.changes import wait_for_reason
from tests.lab.checks import stop_and_replay
from tests.lab.controller import Controller, fleetlog, install_crds
from tests.lab.examples import add_west_nodes, create_fleet, example
from tests.lab.objects import condition, is_deleting, name
from tests.lab.scene import Scene
from tests.lab.statuses import Statuses

ARENA = "arena"
OWNED = ("Ingress", "HTTPRoute", "AuthorizationPolicy", "PeerAuthentication")


def edit(scene, **spec):
    scene.api.patch("CelldFleet", ARENA, {"spec": spec})


def wait_for_route(scene, reason):
    def said():
        fleet = scene.api.get("CelldFleet", ARENA)
        found = condition(fleet, "RoutingReady")
        return (found.get("reason"), found.get("observedGeneration")) == (
            reason,
            fleet["metadata"]["generation"],
        )

    scene.wait_for(said, f"RoutingReady to be {reason}")


def assert_as_expected(scene, expected, *kinds):
    for kind in kinds:
        live = scene.api.get(kind, name(expected[kind]))
        assert live["spec"] == expected[kind]["spec"]
        assert live["metadata"].items() >= expected[kind]["metadata"].items()


def owned_kinds(scene):
    return [kind for kind in OWNED if scene.api.items(kind)]


def template(scene):
    return scene.api.get("StatefulSet", ARENA)["spec"]["template"]


def added_egress(scene):
    return scene.api.get("NetworkPolicy", ARENA)["spec"]["egress"][4:]


@contextmanager
def no_pods(lab):
    lab.kubectl("create", "quota", "no-pods", "--hard=pods=0").check_returncode()
    try:
        # The lab runs no quota controller to write this.
        counted = {"status": {"hard": {"pods": "0"}, "used": {"pods": "0"}}}
        lab.api.request("PATCH", "/api/v1/namespaces/fleets/resourcequotas/no-pods/status", counted, MERGE)
        probe = ("run", "probe", "--image=none", "--dry-run=server")
        lab.wait_for(lambda: "exceeded quota" in lab.kubectl(*probe).stderr, "the quota to take effect")
        for pod in lab.api.items("Pod"):
            lab.api.delete("Pod", name(pod))
        yield
    finally:
        lab.kubectl("delete", "quota", "no-pods")


def create(scene):
    fleet = create_fleet(scene.api, example("extras"))
    expected = extras.expected(fleet)
    wait_for_route(scene, "AwaitingAddress")
    scene.wait_for(
        lambda: "Istio proxy" in wait_for_reason(scene, "Provisioning", ARENA)["message"], "the Pods"
    )

    pod = template(scene)["spec"]
    assert template(scene)["metadata"] == expected["template"]
    assert pod["containers"][0]["env"][12:] == expected["env"]
    assert (pod["volumes"][1:], pod["containers"][0]["volumeMounts"][1:]) == (
        [expected["volume"]],
        [expected["mount"]],
    )
    assert added_egress(scene) == expected["egress"]
    assert_as_expected(
        scene, expected, "NetworkPolicy", "Ingress", "AuthorizationPolicy", "PeerAuthentication"
    )
    return fleet


def change_routing(scene, fleet):
    before = template(scene)
    edit(
        scene,
        routing={"ingress": {"annotations": {"cert-manager.io/cluster-issuer": None, "a": "next-value"}}},
    )
    wait_for_route(scene, "AwaitingAddress")
    assert scene.api.get("Ingress", "arena-routing")["metadata"]["annotations"] == {
        "a": "next-value",
        "celld.eric.dev/routing-annotation-keys": '["a"]',
    }

    edit(scene, routing={"ingress": None, "gateway": {"name": "public", "sectionName": "old"}})
    wait_for_route(scene, "AwaitingAcceptance")
    edit(scene, routing={"gateway": {"sectionName": None}})
    wait_for_route(scene, "AwaitingAcceptance")
    assert_as_expected(scene, extras.expected(fleet), "HTTPRoute")
    assert "Ingress" not in owned_kinds(scene)

    verdicts = [
        {"type": it, "status": "True", "observedGeneration": 2} for it in ("Accepted", "ResolvedRefs")
    ]
    status = {"parents": [{"parentRef": {"name": "public"}, "conditions": verdicts}]}
    scene.api.request("PATCH", f"{path('HTTPRoute', 'arena-routing')}/status", {"status": status}, MERGE)
    wait_for_route(scene, "RouteAccepted")
    assert template(scene) == before


def change_the_rest(scene, fleet):
    def says_quota():
        return "exceeded quota: no-pods" in condition(scene.api.get("CelldFleet", ARENA), "Ready")["message"]

    scene.api.patch("PeerAuthentication", "arena-mesh", {"spec": {"portLevelMtls": None}})
    scene.wait_for(
        lambda: "portLevelMtls" in scene.api.get("PeerAuthentication", "arena-mesh")["spec"], "a repair"
    )
    with no_pods(scene.lab):
        scene.wait_for(lambda: "PeerAuthentication" not in owned_kinds(scene), "the mesh to be strict")
        assert_as_expected(scene, extras.expected(fleet, mixed=False), "AuthorizationPolicy")
        scene.wait_for(says_quota, "the quota to be named")

        edit(
            scene,
            mesh={"istio": {"applicationAccess": "Policies"}},
            telemetry={"collectorURL": "https://collector.otel.svc", "sampler": None, "samplerArg": None},
            export={"sink": "Bucket", "kafka": None, "classes": None, "bucket": {"retentionDays": 7}},
        )
        wait_for_reason(scene, "Provisioning", ARENA)
        assert len(scene.api.get("AuthorizationPolicy", "arena-mesh")["spec"]["rules"]) == 1
    pod = template(scene)["spec"]
    values = [(it["name"], it["value"]) for it in pod["containers"][0]["env"][12:] if "value" in it]
    assert [values[0], *values[2:]] == [
        ("CELLD_OTEL", "https://collector.otel.svc"),
        ("CELLD_EXPORT", "1"),
        ("CELLD_EXPORT_SINK", "bucket"),
        ("CELLD_EXPORT_RETENTION", "7d"),
    ]
    assert len(pod["volumes"]) == 1
    assert [rule["ports"][0]["port"] for rule in added_egress(scene)] == [443, 15012]


def strip(scene):
    edit(scene, telemetry=None, export=None, routing=None, mesh=None)
    wait_for_reason(scene, "Provisioned", ARENA)
    wait_for_route(scene, "Disabled")

    assert (owned_kinds(scene), added_egress(scene)) == ([], [])
    assert scene.api.get("NetworkPolicy", "arena-routing") is None
    assert template(scene)["spec"]["containers"][0]["env"][12:] == []
    assert template(scene)["metadata"]["labels"]["sidecar.istio.io/inject"] == "false"
    assert "annotations" not in template(scene)["metadata"]


def move_with_sidecars(scene, mesh):
    """Join or leave. The last member to roll is held back, to see the fleet while it is mixed."""

    def proxies():
        return [sidecars.has_proxy(pod) for pod in scene.api.items("Pod")]

    joining, last = mesh is not None, f"{ARENA}-0"
    scene.api.annotate("Pod", last, {"lab/slow-stop": "true"})
    edit(scene, mesh=mesh)
    scene.wait_for(lambda: is_deleting(scene.api.get("Pod", last)), "the roll to reach the last member")

    assert proxies() == [not joining, joining]
    assert_as_expected(
        scene,
        extras.expected(scene.api.get("CelldFleet", ARENA)),
        "AuthorizationPolicy",
        "PeerAuthentication",
    )
    assert [rule["ports"][0]["port"] for rule in added_egress(scene)] == [15012]

    scene.api.delete("Pod", last, gracePeriodSeconds=0)
    wait_for_reason(scene, "Provisioned", ARENA)
    assert proxies() == [joining, joining]


def join_and_leave(scene, fleet):
    with sidecars.injected(scene.lab):
        move_with_sidecars(scene, {"istio": {}})
        assert owned_kinds(scene) == ["AuthorizationPolicy"]
        assert_as_expected(scene, extras.expected(fleet, mixed=False), "AuthorizationPolicy")

        move_with_sidecars(scene, None)
        assert (owned_kinds(scene), added_egress(scene)) == ([], [])


def test_each_extra_is_made_changed_and_removed(lab, tmp_path):
    install_crds(lab)
    add_west_nodes(lab.api)
    audit, log = Audit(lab.plane.directory), tmp_path / "fleetlog.db"
    with (
        extras.served(lab),
        Controller(lab, log) as controller,
        closing(Statuses(lab, tmp_path / "statuses")) as statuses,
    ):
        scene = Scene(lab, controller, statuses, print)
        fleet = create(scene)
        change_routing(scene, fleet)
        change_the_rest(scene, fleet)
        strip(scene)
        join_and_leave(scene, fleet)
        deleted = stop_and_replay(scene)

    assert {target.partition("/")[0] for target in deleted} == {*OWNED, "NetworkPolicy"}
    assert audit.forbidden() == set()
    assert audit.allowed() >= extras.RIGHTS
    stored = fleetlog("export", log, "-")
    assert "collector.otel.svc:4318/[withheld" in stored
    values = ("otlp-of-arena", "public-issuer", "next-value", sidecars.TOKEN)
    assert [value for value in values if value in stored] == []
