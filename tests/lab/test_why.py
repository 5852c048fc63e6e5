"""`fleetlog why` on a real cluster, as someone with the stock `view` role."""

import json

from tests.lab.api import NAMESPACE
from tests.lab.controller import fleetlog
from tests.lab.objects import condition


def test_a_viewer_gets_what_can_be_known_and_the_role_that_gives_the_rest(lab, tmp_path):
    viewer, account = "why-viewer", f"--serviceaccount={NAMESPACE}:why-viewer"
    container = {"name": "app", "image": "app", "resources": {"requests": {"cpu": "64"}}}
    lab.api.create({"kind": "Pod", "metadata": {"name": "big"}, "spec": {"containers": [container]}})
    lab.api.create({"kind": "ServiceAccount", "metadata": {"name": viewer}})
    lab.kubectl("create", "rolebinding", viewer, "--clusterrole=view", account)
    config = json.loads(lab.kubeconfig.read_text())
    config["users"][0]["user"]["token"] = lab.kubectl("create", "token", viewer).stdout.strip()
    (kubeconfig := tmp_path / "viewer").write_text(json.dumps(config))

    def why(*arguments):
        return fleetlog("why", f"--kubeconfig={kubeconfig}", f"{NAMESPACE}/big", *arguments)

    lab.wait_for(
        lambda: (
            "6 Insufficient cpu" in condition(lab.api.get("Pod", "big"), "PodScheduled").get("message", "")
        ),
        "the scheduler to refuse it on every node",
    )
    lab.wait_for(lambda: lab.may(viewer, "list", "pods"), "the view role")
    [partial] = json.loads(why("-ojson"))["pods"]
    assert [cause["code"] for cause in partial["causes"]] == ["insufficient-resource"]
    assert (partial["missing"], partial["fix"]) == (["Node", "Pod"], None)

    text = why()
    assert "Node objects are forbidden" in text
    try:
        lab.kubectl("apply", "-f", "-", stdin=text[text.index("apiVersion:") :]).check_returncode()
        lab.kubectl("create", "clusterrolebinding", "fleetlog-why", "--clusterrole=fleetlog-why", account)
        lab.wait_for(lambda: lab.may(viewer, "list", "nodes"), "the printed role")
        whole = json.loads(why("-ojson"))
    finally:
        lab.kubectl("delete", "clusterrole,clusterrolebinding", "fleetlog-why")
        lab.kubectl("delete", "rolebinding", viewer)
    [full] = whole["pods"]
    assert (whole["cluster_role"], full["missing"], full["disagreement"]) == (None, [], None)
    assert full["fix"] is not None
