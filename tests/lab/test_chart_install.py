"""Real Helm releases. Their Pods are admitted and scheduled, though no container runs."""

import pytest

from tests.lab import chart, go_operator
from tests.lab.baseline import NODE_ZONES, STORAGE_CLASS
from tests.lab.controller import install_crds
from tests.lab.credentials import RELEASE
from tests.lab.errors import LabError
from tests.lab.examples import create_fleet, example
from tests.lab.objects import condition, is_deleting, is_ready, name, uid

NAMESPACE = "restricted"
PODS = [f"{RELEASE}-0", f"{RELEASE}-1"]
FLEET_CRD = "celldfleets.celld.eric.dev"


@pytest.fixture
def helm(lab):
    labels = {"pod-security.kubernetes.io/enforce": "restricted"}
    lab.api.apply({"kind": "Namespace", "metadata": {"name": NAMESPACE, "labels": labels}})
    return lambda *arguments: chart.helm(*arguments, f"--kubeconfig={lab.kubeconfig}", "-n", NAMESPACE)


def deploy(helm, tag, *options, release=RELEASE):
    values = f"--set=image.tag={tag},log.storageClassName={STORAGE_CLASS}"
    return helm("upgrade", "--install", release, chart.CHART, chart.REQUIRED, values, *options)


def pod(lab, replica):
    return lab.api.get("Pod", replica, NAMESPACE)


def zone(lab, replica):
    return NODE_ZONES[pod(lab, replica)["spec"]["nodeName"]]


def wait_until_running(lab, tag, replicas=PODS):
    def runs(found):
        return is_ready(found) and found["spec"]["containers"][0]["image"] == f"fleetlog:{tag}"

    lab.wait_for(lambda: all(runs(pod(lab, replica)) for replica in replicas), f"{replicas} to run {tag}")


def claims(lab):
    return {name(claim): uid(claim) for claim in lab.api.items("PersistentVolumeClaim", NAMESPACE)}


def status_fields(lab):
    (version,) = lab.api.get("CustomResourceDefinition", FLEET_CRD)["spec"]["versions"]
    return version["schema"]["openAPIV3Schema"]["properties"]["status"]["properties"]


def test_a_release_adopts_the_crds_upgrades_them_and_leaves_them_behind(lab, helm):
    install_crds(lab)
    go_operator.install_crd(lab)
    fleet = create_fleet(lab.api, example("persistent"))
    assert "replacement" not in status_fields(lab)

    notes = deploy(helm, "one", "--take-ownership", "--force-conflicts")

    assert f"fleetlog timeline cluster:{NAMESPACE}/{RELEASE}" in notes
    assert "replacement" in status_fields(lab)
    wait_until_running(lab, "one")
    assert zone(lab, PODS[0]) != zone(lab, PODS[1])
    lab.wait_for(
        lambda: lab.api.get("PodDisruptionBudget", RELEASE, NAMESPACE)["status"]["disruptionsAllowed"] == 1,
        "the budget to allow one eviction",
    )
    with pytest.raises(LabError, match="fleetlog-lease"):
        deploy(helm, "one", "--set=crds.install=false", release="second")

    disks = claims(lab)
    go_operator.install_crd(lab)  # It stands in for an older release's.
    deploy(helm, "two", "--force-conflicts")

    assert "replacement" in status_fields(lab)
    wait_until_running(lab, "two")

    helm("uninstall", RELEASE)

    lab.wait_for(lambda: not lab.api.items("Pod", NAMESPACE), "the replicas to go")
    assert [is_deleting(crd) for crd in lab.api.items("CustomResourceDefinition")] == [False, False]
    survivor = lab.api.get("CelldFleet", name(fleet))
    assert (uid(survivor), is_deleting(survivor)) == (uid(fleet), False)
    assert len(disks) == 2
    assert claims(lab) == disks


def strand(lab, replica):
    """Cordon the zone of the replica's disk and restart it."""
    nodes = [node for node, found in NODE_ZONES.items() if found == zone(lab, replica)]
    lab.kubectl("cordon", *nodes).check_returncode()
    lab.api.delete("Pod", replica, NAMESPACE)
    lab.wait_for(
        lambda: condition(pod(lab, replica), "PodScheduled").get("reason") == "Unschedulable",
        f"the scheduler to refuse {replica}",
    )


def test_a_stranded_log_disk_stops_no_other_replica_and_has_a_way_out(lab, helm):
    first, second = PODS
    deploy(helm, "one", "--set=crds.install=false")
    wait_until_running(lab, "one")
    disks = claims(lab)
    strand(lab, first)

    deploy(helm, "two", "--set=crds.install=false")

    wait_until_running(lab, "two", [second])  # OrderedReady would wait for the first.

    def rolled_and_refused():
        found = pod(lab, first)
        refused = condition(found, "PodScheduled").get("reason") == "Unschedulable"
        return refused and found["spec"]["containers"][0]["image"].endswith(":two")

    lab.wait_for(rolled_and_refused, f"the rollout to reach {first}")

    way_out = lab.kubectl("-n", NAMESPACE, "delete", "--wait=false", f"pvc/log-{first}", f"pod/{first}")

    way_out.check_returncode()
    wait_until_running(lab, "two")
    assert {claim for claim, _ in disks.items() - claims(lab).items()} == {f"log-{first}"}
    helm("uninstall", RELEASE)
