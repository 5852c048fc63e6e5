"""Writes that are not a fleet's: to volumes, to plain StatefulSets, and those that a person asked for."""

import json
from datetime import timedelta

from fleetlog.eventlog.objects import names
from tests.sim.manifests import NAMESPACE, PLAIN
from tests.sim.oracles import terms
from tests.sim.oracles.outcomes import deadline_has_come
from tests.sim.oracles.violation import Violation
from tests.sim.plane.scheduler import fits_on_a_fresh_disk, has_a_node_for
from tests.sim.plane.volumes import claim_key_of, volume_of
from tests.sim.store import key, merged, uid

CONSENT = "no StatefulSet without consent is written to"
CONFINED = "only a volume's policy, its reservation and our marks are changed"
ONLY_AS_ASKED = "a command touches only the member that it was asked about"
STRANDED = "the controller heals only a member that is stranded for good"

_OUR_MARKS = {*names.OWN_MARKS, names.HANDOFF_REASON, names.HEALING, names.KEPT}
_WHOLE_SECONDS = timedelta(seconds=1)


def only_tidies(sim, method, before, after):
    """Taking our marks off needs no consent. Nor does the fence on a claim whose volume we have marked."""
    if method != "PATCH" or _without(before, {*_OUR_MARKS, names.FENCE}) != _without(
        after, {*_OUR_MARKS, names.FENCE}
    ):
        return False
    if after["kind"] == "PersistentVolumeClaim":
        past = sim.truth.past(("PersistentVolume", "", after["spec"].get("volumeName")))
        return any(state.object and terms.noted(state.object) for state in past)
    return _marks(after) < _marks(before)


def judge_volume(sim, sent, method, before, after):
    what = f"It sent {method} {key(after)[2]} at {sent.at:%H:%M:%S}."
    ours = {"spec": {"persistentVolumeReclaimPolicy": None, "claimRef": None if terms.noted(before) else {}}}
    if method != "PATCH" or _without(merged(before, ours), _OUR_MARKS) != _without(
        merged(after, ours), _OUR_MARKS
    ):
        raise Violation(CONFINED, what)
    workload = claim_key_of(before)[2].partition("-")[2].rpartition("-")[0]
    if workload in PLAIN and not (sent.request or terms.noted(before) or _ever_consented(sim, workload)):
        raise Violation(CONSENT, what)


def judge_command(sent, method, after):
    request, (kind, _, name) = sent.request, key(after)
    if method == "POST":
        allowed = (kind, name) == ("PersistentVolumeClaim", request.claim)
    elif kind == "Pod":
        allowed = name == request.member
    else:
        its_own = name.partition("-")[2] == request.member
        allowed = (method, kind) == ("DELETE", "PersistentVolumeClaim") and its_own
    if not allowed:
        raise Violation(ONLY_AS_ASKED, f"{request.verb} sent {method} {kind} {name}.")


def judge_plain(sim, sent, method, body, before, after):
    (kind, _, name), truth = key(after), sim.truth
    workload_name = terms.workload_of(after)

    def require(holds, promise):
        if not holds:
            raise Violation(promise, f"It sent {method} {kind} {name} at {sent.at:%H:%M:%S}.")

    if method != "DELETE":
        require(_ever_consented(sim, workload_name), CONSENT)
        marked = before and _without(before, _OUR_MARKS) == _without(after, _OUR_MARKS)
        require(marked, "only our marks are put on a StatefulSet and its Pods")
        return
    require(kind != "StatefulSet" and body.get("gracePeriodSeconds") != 0, "only a handoff deletes")
    member = name if kind == "Pod" else name.partition("-")[2]
    pod = next(filter(_marks, filter(None, truth.lately(("Pod", NAMESPACE, member), sent))), None)
    require(pod, "no successor can mount a doomed disk")
    claims = [truth.lately(where, sent) for where in terms.claim_keys_of(pod)]
    if kind != "Pod" and any(_lost_one(truth, pod, where, sent) for where in terms.claim_keys_of(pod)):
        return  # Once one claim has gone, the rest follow.
    workloads = [it for it in truth.lately(("StatefulSet", NAMESPACE, workload_name), sent) if it]
    require(any(map(terms.consents, workloads)), CONSENT)
    others = [n for n in range(workloads[-1]["spec"]["replicas"]) if n != terms.ordinal_of(pod)]
    ready = (any(map(terms.ready, truth.lately(terms.pod_key(workload_name, n), sent))) for n in others)
    require(others and all(ready), "the others are real survivors")
    held = (all(it and terms.held(it, sent.clock) for it in states) for states in claims)
    require(not any(held), "a held claim is kept")
    if kind == "Pod":
        first = min(truth.version_lately(sent), sent.told_up_to)
        moments = map(truth.at, range(first, sent.version + 1))
        require(any(stranded(moment, before) for moment in moments), STRANDED)
        require(
            any(_gave_notice(truth, sent, it, name) for it in workloads), "no disk is replaced unannounced"
        )


def stranded(cluster, pod):
    """A volume of its has gone, or no node that exists may use them all while a fresh disk would do."""
    claims = [cluster.find(*where) for where in terms.claim_keys_of(pod)]
    if terms.ready(pod) or not all(map(terms.live, claims)):
        return False
    volumes = [volume_of(cluster, claim) for claim in claims if claim["spec"].get("volumeName")]
    if not all(volumes):
        return True
    homeless = volumes and not terms.placed(pod) and not has_a_node_for(cluster, volumes)
    return bool(homeless) and fits_on_a_fresh_disk(cluster, pod)


def published(workload):
    return json.loads(workload["metadata"].get("annotations", {}).get(names.HEALING, "{}"))


def _gave_notice(truth, sent, workload, member):
    def replacement_of(state):
        return published(state).get("replacement") or {}

    def due(state):
        said = replacement_of(state)
        return said.get("dueAt") if said.get("member") == member else None

    if not due(workload):
        return False
    stood = sent.at - truth.since(workload, lambda state: bool(due(state))) + _WHOLE_SECONDS
    return stood >= terms.SURVIVOR_WINDOW and deadline_has_come(truth, sent, workload, replacement_of)


def _lost_one(truth, pod, claim, sent):
    """Whether this claim has been deleted since the Pod was marked."""
    past = truth.past(key(pod))
    marked = next(it.version for it in past if it.object and uid(it.object) == uid(pod) and _marks(it.object))
    return not all(map(terms.live, truth.between(claim, marked, sent.version)))


def _ever_consented(sim, workload):
    """A mark may rest on a view that lags. A delete may not."""
    past = sim.truth.past(("StatefulSet", NAMESPACE, workload))
    return any(state.object and terms.consents(state.object) for state in past)


def _marks(obj):
    metadata = obj["metadata"]
    return _OUR_MARKS & {
        name for part in ("labels", "annotations", "finalizers") for name in metadata.get(part, ())
    }


def _without(obj, marks):
    metadata = obj["metadata"]
    kept = {
        part: {name: text for name, text in metadata.get(part, {}).items() if name not in marks}
        for part in ("labels", "annotations")
    }
    kept["finalizers"] = [name for name in metadata.get("finalizers", ()) if name not in marks]
    return obj | {"metadata": metadata | kept | {"resourceVersion": "", "generation": 0}}
