"""`fleetlog heal` when it must refuse, when it is killed, and beside a controller."""

import subprocess

from tests.lab import faults, plain
from tests.lab.api import NAMESPACE, STRATEGIC, path
from tests.lab.checks import assert_kept
from tests.lab.commands import CLAIM, VICTIM, Terminal
from tests.lab.controller import FLEETLOG
from tests.lab.incidents import VICTIM as MEMBER
from tests.lab.objects import is_deleting, is_ready
from tests.lab.proxy import start_proxy
from tests.lab.standins.nodes import SILENT
from tests.lab.waiting import TIMEOUT_SECONDS

READ = ["get", "list", "watch"]


def grant(lab, account, namespaced, everywhere, named=None):
    """The first two are verbs by resource. The last is the names, by resource, that may be written to."""
    subject = {"kind": "ServiceAccount", "namespace": NAMESPACE, "name": account}
    for kind, rights in {"Role": namespaced, "ClusterRole": everywhere}.items():
        rules = [{"apiGroups": ["*"], "resources": [it], "verbs": verbs} for it, verbs in rights.items()]
        rules += [
            {"apiGroups": [""], "resources": [it], "verbs": ["patch", "delete"], "resourceNames": names}
            for it, names in (named or {}).items()
            if it in rights
        ]
        lab.api.apply({"kind": kind, "metadata": {"name": account}, "rules": rules})
        binding = {"subjects": [subject], "roleRef": {"kind": kind, "name": account}}
        lab.api.apply({"kind": f"{kind}Binding", "metadata": {"name": account}} | binding)
    lab.wait_for(lambda: lab.may(account, "list", "pv") and lab.may(account, "list", "pods"))
    return f"system:serviceaccount:{NAMESPACE}:{account}"


def test_a_refusal_changes_nothing_and_a_heal_that_is_killed_is_finished_by_the_next(lab, tmp_path):
    shell = Terminal(lab, tmp_path)
    shell.start_statefulset()
    old = shell.volume()
    shell.strand()
    labels = {"cnpg.io/cluster": "pg"}
    volumes = [{"name": "data", "persistentVolumeClaim": {"claimName": "pg-1"}}]
    spec = {"containers": [{"name": "main", "image": "postgres"}], "volumes": volumes}
    lab.api.create({"kind": "Pod", "metadata": {"name": "pg-1", "labels": labels}, "spec": spec})
    own = dict.fromkeys(("pods", "persistentvolumeclaims", "statefulsets"), READ)
    shared = dict.fromkeys(("nodes", "storageclasses", "csinodes", "persistentvolumes"), READ)
    named = {"pods": [VICTIM], "persistentvolumeclaims": ["another"]}
    user, before = grant(lab, "on-call", own, shared, named), shell.snapshot()

    assert "keeps its disk: it is Ready" in shell.fleetlog(f"heal {plain.MEMBERS[0]} --apply --force", 1).said
    assert "alpha.cnpg.io/unrecoverable" in shell.fleetlog("heal pg-1 --apply", 1).command("kubectl")
    assert f"Did you mean: {NAMESPACE}/{VICTIM}" in shell.fleetlog("heal kafak-2", 2).told
    assert "FAILS They have been Ready for" in shell.fleetlog(f"heal {VICTIM} --apply", 1).said
    plan = shell.fleetlog(f"heal {VICTIM} --force --as {user}")
    assert "This looks like Kafka" in plan.said and f"only namespace {NAMESPACE}" in plan.told
    assert f"--as-user={user}" in plan.command(f"fleetlog disks restore {old}")
    lacking = shell.paste(plan.command("fleetlog heal"), 2).told
    assert f"rights: patch, delete persistentvolumeclaims ({CLAIM}) in namespace fleets; " in lacking
    assert f"; patch persistentvolumes ({old})." in lacking
    assert shell.snapshot() == before and not list(tmp_path.glob("*.jsonl*"))

    with start_proxy(lab.kubeconfig, tmp_path) as proxy:
        flags = [f"--kubeconfig={proxy.kubeconfig}", "--log=heal.jsonl", "--apply", "--force"]
        through_proxy = f"fleetlog heal {NAMESPACE}/{VICTIM} {' '.join(flags)}"

        def meddle(line):
            if line.startswith("DELETE"):
                lab.api.annotate("PersistentVolumeClaim", CLAIM, {"touched": str(len(proxy.requests))})

        proxy.on_request = meddle
        assert "twice, the last time because its claim has changed" in shell.paste(through_proxy, 1).said
        assert shell.volume() == old and not is_deleting(lab.api.get("Pod", VICTIM))

        proxy.on_request = lambda line: None
        deleting = f"DELETE /api/v1/namespaces/{NAMESPACE}/persistentvolumeclaims/{CLAIM}"
        proxy.faults[deleting] = "silence"
        killed = subprocess.Popen([*FLEETLOG, "heal", f"{NAMESPACE}/{VICTIM}", *flags], cwd=tmp_path)
        try:
            lab.wait_for(lambda: any(deleting in line for line in proxy.requests), "the claim's delete")
        finally:
            killed.kill()
            killed.wait(TIMEOUT_SECONDS)
        assert is_deleting(lab.api.get("Pod", VICTIM)) and shell.volume() == old

        proxy.faults[deleting] = 403
        stopped = shell.paste(through_proxy, 1)
        assert f"refused to delete PersistentVolumeClaim/{CLAIM}" in stopped.said

    grant(
        lab, "on-call", own, shared, named | {"persistentvolumeclaims": [CLAIM], "persistentvolumes": [old]}
    )
    lab.wait_for(
        lambda: lab.may("on-call", "patch", f"pv/{old}") and lab.may("on-call", "delete", f"pvc/{CLAIM}")
    )
    again = shell.fleetlog(f"heal {VICTIM} --apply --force --log heal.jsonl --as {user}")
    assert "An earlier run has not finished" in again.said
    assert is_ready(lab.api.get("Pod", VICTIM)) and shell.volume() != old
    assert_kept(lab, old)
    assert "identical" in shell.paste(again.command("fleetlog replay")).said

    node = lab.api.get("Pod", VICTIM)["spec"]["nodeName"]
    lab.api.annotate("Node", node, {SILENT: "true"})
    silent = {"status": {"conditions": [{"type": "Ready", "status": "Unknown"}]}}
    lab.api.request("PATCH", f"{path('Node', node)}/status", silent, STRATEGIC)
    lab.api.delete("Pod", VICTIM)
    stuck = shell.fleetlog(f"heal {VICTIM} --apply --force", 1)
    assert "machine is off" in stuck.said
    assert f"node {node} node.kubernetes.io/out-of-service" in stuck.command("kubectl")


def test_a_controller_lets_a_person_heal_its_member(scene, tmp_path):
    shell, old = Terminal(scene.lab, tmp_path), scene.fleet.volume(MEMBER)
    faults.make_unready(scene, MEMBER)

    # At this scale a member counts as starting, and keeps a new disk, for under a second.
    healed = shell.fleetlog(f"heal {MEMBER} --apply --force --unsafe-time-scale 1000")

    assert "Called the handoff off" not in healed.told
    assert scene.fleet.volume(MEMBER) != old
    assert_kept(scene.lab, old)
    scene.wait_until_provisioned()
