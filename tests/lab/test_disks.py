"""A heal, and all that can be done with the disk that it keeps, with no controller."""

import json
import signal
import stat
import subprocess
from subprocess import PIPE

from tests.lab import plain
from tests.lab.commands import CLAIM, VICTIM, Terminal
from tests.lab.controller import FLEETLOG
from tests.lab.objects import is_ready
from tests.lab.standins.provisioner import DRIVER


def test_a_heal_is_undone_by_the_command_that_it_prints(lab, tmp_path):
    shell = Terminal(lab, tmp_path)
    shell.start_statefulset()
    old, nodes = shell.volume(), shell.strand()

    healed = shell.fleetlog(f"heal {VICTIM} --apply --force")
    fresh = shell.volume()
    assert f"{VICTIM} is Ready on a fresh disk" in healed.said
    assert f"Deleted claim {CLAIM}" in healed.told
    assert (fresh != old, shell.policy(old)) == (True, "Retain")
    (listed,) = json.loads(shell.fleetlog("disks -o json").stdout)["disks"]
    assert (listed["volume"], listed["claim"], listed["size"]) == (old, CLAIM, "100Gi")

    before, undo = shell.snapshot(), healed.command("fleetlog disks restore")
    assert "would fit on no node that can use the old disk" in shell.paste(f"{undo} --force", 1).said
    assert f"volume {fresh} is not kept" in shell.fleetlog(f"disks release {fresh} --apply", 1).said
    assert "would mount a claim" in shell.fleetlog(f"disks restore {old} --as data-kafka-3 --apply", 1).said
    assert "for good" in shell.fleetlog(f"disks release {old}").said
    assert shell.snapshot() == before

    shell.bring_back(nodes)
    restored = shell.paste(f"{undo} --force")  # The others have not been Ready for five minutes.
    assert shell.volume() == old and is_ready(lab.api.get("Pod", VICTIM))
    assert (shell.policy(old), shell.policy(fresh)) == ("Delete", "Retain")

    (recording,) = tmp_path.glob("*.jsonl.gz*")
    assert stat.S_IMODE(recording.stat().st_mode) == 0o600
    assert "identical" in shell.paste(restored.command("fleetlog replay")).said
    assert fresh in shell.paste(f"fleetlog disks -f {recording}").said

    offered = shell.fleetlog(f"disks restore {fresh} --as rescue --apply")
    assert shell.volume("rescue") == fresh
    assert "in use by claim rescue" in shell.fleetlog(f"disks release {fresh} --apply", 1).said
    shell.paste(offered.command("kubectl"))
    lab.wait_for(lambda: lab.api.get("PersistentVolume", fresh)["status"]["phase"] == "Released")
    source = {"persistentVolumeName": fresh}
    attached = {"attacher": DRIVER, "nodeName": "gone", "source": source}
    lab.api.create({"kind": "VolumeAttachment", "metadata": {"name": "left-over"}, "spec": attached})
    again = ["disks", "release", fresh, "--apply", f"--kubeconfig={lab.kubeconfig}"]
    with subprocess.Popen([*FLEETLOG, *again], cwd=tmp_path, stdout=PIPE, stderr=PIPE, text=True) as waiting:
        assert any("Waiting for its driver" in line for line in waiting.stderr)
        waiting.send_signal(signal.SIGINT)
        assert "Interrupted." in waiting.stdout.read() and waiting.wait() == 1
    stuck = shell.fleetlog(f"disks release {fresh} --apply --timeout 1s", 1)
    assert "VolumeAttachment left-over still ties it to node gone" in stuck.said
    assert "Not finished after 1s" in stuck.said

    lab.api.delete("VolumeAttachment", "left-over")
    lab.wait_for(lambda: fresh not in lab.disks.existing(), "the driver to delete the disk")
    assert shell.volume() == old

    shell.strand()
    shell.fleetlog(f"heal {VICTIM} --apply --force")
    assert "has been deleted" in shell.fleetlog(f"disks release {old} --apply").said
    assert old not in lab.disks.existing()


def test_the_plan_of_a_restore_says_what_is_missing(lab, tmp_path):
    shell = Terminal(lab, tmp_path)
    shell.start_statefulset("wal")
    old, lost = shell.volume(), shell.volume(f"wal-{VICTIM}")
    lab.api.delete("PersistentVolume", lost)
    lab.api.patch("PersistentVolume", lost, {"metadata": {"finalizers": None}})
    shell.evict()
    shell.fleetlog(f"heal {VICTIM} --apply --force")

    mixed = (
        f"Each of its claims has an old volume to go back to: no old volume was kept for claim wal-{VICTIM}"
    )
    assert f"FAILS {mixed}" in shell.fleetlog(f"disks restore {old} --apply", 1).said
    assert f"waived {mixed}" in shell.fleetlog(f"disks restore {old} --force").said

    lab.api.delete("StatefulSet", plain.NAME)
    assert (
        f"Refused: StatefulSet/{plain.NAME} does not exist" in shell.fleetlog(f"disks restore {old}", 1).said
    )
