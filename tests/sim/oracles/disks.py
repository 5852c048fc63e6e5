"""What becomes of each cloud disk, whichever rule or command did it. No note on a volume is believed."""

from datetime import timedelta
from typing import NamedTuple

from tests.sim.cluster import claims_of
from tests.sim.manifests import NAMESPACE
from tests.sim.oracles import terms
from tests.sim.oracles.violation import Violation
from tests.sim.plane.attachments import nodes_holding
from tests.sim.plane.owners import ORPHAN
from tests.sim.plane.volumes import claim_key_of, claim_with, policy_of, volume_of
from tests.sim.store import deleting, finalizers, key, uid

SURVIVES = "no data is destroyed before its time"
STILL_NEEDED = "a kept disk outlasts its time while its member is down"
NO_LEAK = "no volume or cloud disk is leaked"
RIGHT_MEMBER = "no volume is bound to another member"
TOGETHER = "a member's claims go together"
TRUE_ENDING = "a restore that has worked does not say that it was refused"

_TO_SEND = timedelta(minutes=1)  # The time counts from a decision, a little before its write.
_TO_RECLAIM = timedelta(minutes=1)
_LONGEST_AWAITED = timedelta(minutes=15)
_WITHIN_THE_RUN = timedelta(minutes=30)


class _GivenUp(NamedTuple):
    """Our write that let a volume be deleted again."""

    claim_uid: str
    rightly: bool  # A person asked for it, or its time had come.
    in_use: bool


class Disks:
    def __init__(self, sim):
        self._sim, self._store = sim, sim.store
        self._keep_for = timedelta(seconds=sim.plan.keep_seconds)
        self._taken = set()  # The UIDs of claims that went by our doing.
        self._together = []  # For each Pod that we deleted, the claims that it had then.
        # By volume name:
        self._owners = {key(it)[2]: {claim_key_of(it)} for it in sim.store.list("PersistentVolume")}
        self._due = {}  # By the clock of whoever kept it, which is all that anyone has to go by.
        self._given_up = {}
        self.retained = set()  # A person has set these to `Retain`.
        self.misplaced = set()  # Their objects have been missing, so that nobody could keep them.
        sim.store.listeners.append(self._changed)
        sim.plane.provisioner.listeners.append(self._destroyed)

    def written(self, sent, method, body, before, after):
        match method, after["kind"]:
            case "DELETE", "PersistentVolumeClaim" if not self._goes_with_its_fleet(sent, before):
                self._taken.add(uid(before))
            case "DELETE", "Pod" if body.get("gracePeriodSeconds") != 0:
                self._together.append(self._to_replace(sent, before))
                for where in terms.claim_keys_of(before):
                    claims = self._sim.truth.lately(where, sent)
                    if all(claim and deleting(claim) for claim in claims):
                        self._taken.add(uid(claims[-1]))
            case "PATCH", "PersistentVolume":
                self._patched(sent, body.get("spec", {}), before, after)
        if method == "PATCH" and after["kind"] in ("Pod", "PersistentVolume"):
            # The run must outlast each time that was written down, also by a clock that is ahead.
            wait = sent.clock - sent.at + min(self._keep_for, _LONGEST_AWAITED) - _WITHIN_THE_RUN
            self._sim.disturbed_for(wait.total_seconds())

    def check_ending(self, request, decided):
        volumes = [self._store.find("PersistentVolume", "", name) for name in request.volumes]
        claims = [volume and claim_with(self._store, volume) for volume in volumes]
        back = claims and all(terms.live(claim) and uid(claim) not in request.claims for claim in claims)
        if back and decided.intent == "refuse" and not self._taken.isdisjoint(request.claims):
            raise Violation(TRUE_ENDING, decided.message)

    def check_at_rest(self):
        for claims in self._together:
            if not self._taken.isdisjoint(map(uid, claims)):
                self._check_that_none_stayed(claims)
        volumes = {key(volume)[2]: volume for volume in self._store.list("PersistentVolume")}
        if orphans := self._sim.plane.provisioner.disks - volumes.keys():
            raise Violation(NO_LEAK, f"The disk of {min(orphans)} exists, and its volume does not.")
        for name, volume in volumes.items():
            if not self._accounted_for(name, volume):
                state = f"{volume['status']['phase']} and {policy_of(volume)}"
                raise Violation(NO_LEAK, f"{name} is {state}, with {volume['metadata'].get('annotations')}.")

    def _to_replace(self, sent, pod):
        """A restore leaves alone a claim with no old volume, and a claim with no disk is fresh already."""
        claims = list(filter(terms.live, claims_of(self._store, pod)))
        if homes := set(map(self._home, sent.request.volumes if sent.request else ())):
            return [claim for claim in claims if key(claim) in homes]
        return [claim for claim in claims if claim["spec"].get("volumeName")]

    def _check_that_none_stayed(self, claims):
        """A claim that has taken its old volume back is where the others are going."""
        for claim in claims:
            found = self._store.find(*key(claim))
            wanted = self._store.find("StatefulSet", NAMESPACE, terms.workload_of(claim))
            if not (wanted and terms.live(found) and uid(found) == uid(claim)):
                continue
            past = self._sim.truth.past(("PersistentVolume", "", found["spec"].get("volumeName")))
            if not past or past[0].object["spec"]["claimRef"]["uid"] == uid(claim):
                raise Violation(TOGETHER, f"{key(claim)[2]} has stayed.")

    def _accounted_for(self, name, volume):
        claim, now = claim_with(self._store, volume), self._sim.time.now
        if name in self.retained and not terms.noted(volume):
            return True
        if claim:
            in_order = policy_of(volume) == "Delete" and not terms.noted(volume)
            return in_order or deleting(claim) or key(claim) != self._home(name)
        if policy_of(volume) == "Delete":
            return bool(nodes_holding(self._store, name))
        if "uid" not in volume["spec"]["claimRef"]:  # Reserved, for a claim that its member has yet to get.
            awaited = self._store.find(*claim_key_of(volume))
            return claim_key_of(volume) == self._home(name) and not (
                terms.live(awaited) and volume_of(self._store, awaited)
            )
        early = name in self._due and now < self._due[name] + _TO_RECLAIM
        return terms.noted(volume) and (
            early or self._needed(name, lambda *where: [self._store.find(*where)])
        )

    def _patched(self, sent, spec, before, after):
        name, request, truth = key(after)[2], sent.request, self._sim.truth
        if request and request.verb == "offer":
            self._owners[name].add(("PersistentVolumeClaim", NAMESPACE, request.claim))
        if spec.get("persistentVolumeReclaimPolicy") == "Retain":
            self._due[name] = sent.clock + self._keep_for
        if (policy_of(before), policy_of(after)) != ("Retain", "Delete"):
            return
        bound = after["spec"]["claimRef"].get("uid")
        in_use = any(terms.live(it) and uid(it) == bound for it in truth.lately(claim_key_of(after), sent))
        asked = bool(request) and request.verb == "release"
        on_time = name in self._due and sent.clock >= self._due[name] - _TO_SEND
        self._given_up[name] = _GivenUp(bound, asked or (on_time and not in_use), in_use)
        if on_time and not (asked or in_use) and self._needed(name, lambda *at: truth.lately(at, sent)):
            raise Violation(STILL_NEEDED, f"It released {name} at {sent.at:%H:%M:%S}.")

    def _needed(self, name, states):
        """In each of the given states, its member is wanted and down, or its fleet lacks a StatefulSet."""
        member = self._home(name)[2].partition("-")[2]
        workload_name, _, ordinal = member.rpartition("-")
        has_a_fleet = all(states("CelldFleet", NAMESPACE, workload_name))
        down = not any(map(terms.ready, states("Pod", NAMESPACE, member)))
        return all(
            down and int(ordinal) < workload["spec"]["replicas"] if workload else has_a_fleet
            for workload in states("StatefulSet", NAMESPACE, workload_name)
        )

    def _destroyed(self, volume):
        name, bound = key(volume)[2], volume["spec"]["claimRef"].get("uid")
        given_up = self._given_up.get(name)
        if given_up and given_up.claim_uid != bound:  # That was in an earlier life of the volume.
            given_up = None
        by_our_doing = bound in self._taken or (given_up and not given_up.in_use)
        if by_our_doing and not (given_up and given_up.rightly) and name not in self.misplaced:
            raise Violation(SURVIVES, f"The driver deleted the disk of {name}, of {self._home(name)[2]}.")

    def _changed(self, change):
        obj = change.object
        if obj["kind"] == "PersistentVolume":
            owners = self._owners.setdefault(key(obj)[2], {claim_key_of(obj)})
            if "uid" in obj["spec"]["claimRef"] and claim_key_of(obj) not in owners:
                raise Violation(RIGHT_MEMBER, f"{key(obj)[2]} went to claim {claim_key_of(obj)[2]}.")

    def _home(self, name):
        """The claim that it was made for."""
        return claim_key_of(self._sim.truth.past(("PersistentVolume", "", name))[0].object)

    def _goes_with_its_fleet(self, sent, claim):
        fleets = self._sim.truth.lately(("CelldFleet", NAMESPACE, terms.workload_of(claim)), sent)
        ending = [fleet for fleet in fleets if fleet and deleting(fleet)]
        return not sent.request and any(not self._was_orphaned(fleet) for fleet in ending)

    def _was_orphaned(self, fleet):
        """By the first request to delete it. Whether the controller saw that makes no difference."""
        past = (state.object for state in self._sim.truth.past(key(fleet)) if state.object)
        return ORPHAN in finalizers(next(it for it in past if uid(it) == uid(fleet) and deleting(it)))
