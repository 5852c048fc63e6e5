"""What people do with the parts of a fleet's spec that have no bearing on its disks."""

from tests.sim import manifests
from tests.sim.faults.scene import required
from tests.sim.oracles import terms
from tests.sim.store import key

_PUBLIC = {"hostnames": ["a.example.com"], "source": {"namespace": "edge", "podLabels": {"app": "proxy"}}}
_INGRESS = {"ingress": {"className": "web"}, "gateway": None}
_GATEWAY = {"ingress": None, "gateway": {"name": "edge"}}


def route(scene):
    """The fleet is made public. At the end it no longer is, or has the other kind of route."""
    fleet = scene.fleet()
    first, then = scene.fault.pick((_INGRESS, None), (_GATEWAY, None), (_INGRESS, _PUBLIC | _GATEWAY))
    scene.edit(fleet, {"spec": {"routing": _PUBLIC | first}})
    yield
    scene.edit(fleet, {"spec": {"routing": then}})


def unseeded_preview(scene):
    """Its seed never finishes. Halfway it is deleted, and at the end someone removes its finalizer."""
    store, (pool, wanted) = scene.store, manifests.preview(scene.fleet())
    required(terms.live(store.find(*key(manifests.CRD))) and not store.find(*key(wanted)))
    scene.restore(pool)
    preview = store.create(wanted)

    def delete():
        if store.find(*key(preview)):
            store.delete(key(preview))

    scene.sim.agenda.after(scene.fault.seconds / 2, delete)
    yield
    scene.edit(preview, {"metadata": {"finalizers": None}})
