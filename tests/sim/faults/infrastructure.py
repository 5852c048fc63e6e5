"""Faults of members, disks, machines and Kubernetes' own controllers."""

from datetime import timedelta
from functools import partial

from tests.sim.faults.scene import required
from tests.sim.plane.volumes import volume_of, zone_of
from tests.sim.store import key, uid

_FLAPS = 6


def member_down(scene):
    """On any disk."""
    yield from _crashing(scene, scene.member)


def corrupt_disk(scene):
    """The member is down until it has a fresh disk."""
    yield from _crashing(scene, uid(scene.claim()))


def flap(scene):
    for turn in range(_FLAPS):
        change = partial(_crash, scene, scene.member, -1 if turn % 2 else 1)
        scene.sim.agenda.after(scene.fault.seconds * turn / (_FLAPS - 1), change)
    yield scene.member


def recover(scene):
    """Whatever keeps the member's container from starting ends, for a while."""
    crashing, claim = scene.machines.crashing, scene.claim()
    causes = required([cause for cause in (scene.member, uid(claim)) if crashing[cause] > 0])
    for cause in causes:
        _crash(scene, cause, -100)
    yield scene.member
    for cause in causes:
        _crash(scene, cause, 100)


def lose_volume(scene):
    """A member that runs may not notice until it is restarted."""
    claim = scene.claim()
    scene.store.delete(key(required(volume_of(scene.store, claim))))
    if scene.fault.pick(True, True, False):
        _crash(scene, uid(claim), 1)
    yield scene.member


def misplace_volume(scene):
    """The volume's object is deleted, and then restored from a backup."""
    volume = required(volume_of(scene.store, scene.claim()))
    scene.store.delete(key(volume))
    yield scene.member
    scene.restore(volume)


def node_down(scene):
    yield from _machines_down(scene, [scene.node()])


def zone_down(scene):
    yield from _machines_down(scene, _nodes_in_zone(scene))


def drain_zone(scene):
    nodes = _nodes_in_zone(scene)
    for node in nodes:
        scene.store.patch(("Node", "", node), {"spec": {"unschedulable": True}})
        scene.machines.evict_from(node)
    yield ", ".join(nodes)
    for node in nodes:
        scene.store.patch(("Node", "", node), {"spec": {"unschedulable": None}})


def skew_node(scene):
    node, skew = scene.node(), timedelta(seconds=scene.fault.pick(-3600, 3600, -500, 500, -20, 20))
    scene.machines.clocks[node].offset += skew
    yield f"{node} by {skew.total_seconds():+g} s"
    scene.machines.clocks[node].offset -= skew


def stall_kubernetes(scene):
    name = scene.fault.pick("scheduler", "statefulsets", *scene.sim.plane.chores)
    chore = scene.sim.plane.chores[name]
    chore.stalled = True
    yield name
    chore.stalled = False
    chore.ask()


def _crashing(scene, cause):
    _crash(scene, cause, 1)
    yield scene.member
    _crash(scene, cause, -1)


def _crash(scene, cause, change):
    scene.machines.crashing[cause] += change
    scene.machines.run_kubelets()


def _machines_down(scene, nodes):
    for node in nodes:
        scene.machines.fail(node)
    yield ", ".join(nodes)
    for node in nodes:
        scene.machines.recover(node)


def _nodes_in_zone(scene):
    zone = zone_of(scene.store.get("Node", "", scene.node()))
    return [node["metadata"]["name"] for node in scene.store.list("Node") if zone_of(node) == zone]
