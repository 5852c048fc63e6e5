"""A fleet's route follows its spec, and a preview whose seed is unfinished is left as it is."""

from tests.sim.manifests import NAMESPACE
from tests.sim.oracles import terms
from tests.sim.oracles.violation import Violation
from tests.sim.store import deleting, finalizers, key, uid

ROUTED = "a fleet has the route that its spec asks for, and no other"
UNSEEDED = "a preview is neither rendered nor let go while its seed is unfinished"

_SUFFIX = "-routing"
_ASKED_FOR_BY = {"Ingress": "ingress", "HTTPRoute": "gateway", "NetworkPolicy": "hostnames"}


def is_routing(obj):
    return obj["kind"] in _ASKED_FOR_BY and key(obj)[2].endswith(_SUFFIX)


def judge_routing(window, method, obj):
    owners = [owner["uid"] for owner in obj["metadata"].get("ownerReferences", ())]
    window.require(owners == [terms.label(obj)], "nothing foreign is changed")
    wanted = {_wants(fleet, obj["kind"]) for fleet in window.fleets(terms.label(obj))}
    window.require((method != "DELETE") in wanted, ROUTED)


def check_routing(store, fleet):
    for kind in _ASKED_FOR_BY:
        found = store.find(kind, NAMESPACE, key(fleet)[2] + _SUFFIX)
        if (terms.label(found) == uid(fleet)) != _wants(fleet, kind):
            raise Violation(ROUTED, f"{key(fleet)[2]} has {'a' if found else 'no'} {kind}.")


def judge_preview(what, before, after):
    """No seed ever finishes, so all that may be written is the preview's status and our finalizer."""
    if after["kind"] != "CelldFleet" or set(finalizers(before)) - set(finalizers(after)):
        raise Violation(UNSEEDED, f"It sent {what}.")


def _wants(fleet, kind):
    return not deleting(fleet) and _ASKED_FOR_BY[kind] in fleet["spec"].get("routing", {})
