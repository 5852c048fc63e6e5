"""From a seed to a plan.

Faults at uniformly random times would almost never meet a handoff, which lasts a fraction of a second.
So a plan is an incident that makes the controller act, faults that wait for the steps which it will
take, and some noise.
"""

from random import Random

from tests.sim.faults import controller, extras
from tests.sim.faults.catalogue import FAULTS, faults_of
from tests.sim.plan import Fault, Plain, Plan, Setup

_HANDOFF = (
    *("re-read", "keep pv", "mark pod", "delete pod", "commit pod"),
    *("delete pvc", "event Member", "unmark pod", "release pv"),
)
_UNDOING = ("fence pvc", "unkeep pv", "unreserve pv")
_COMMANDS = {
    "heal": _HANDOFF[:-1],
    "restore": ("reserve pv", "reserve pv", "unkeep pv", *_HANDOFF[:-1]),
    "offer": ("reserve pv", "create pvc"),
    "release": ("re-read", "release pv"),
}
_DELETION = ("re-read", "delete sts", "delete pvc", "delete service", "patch fleet")
_HOLD = ("status", "status", "re-read")
_CHANGE = ("re-read", "patch sts", "status")
_CREATION = ("patch fleet", "create reservation", "re-read", "create service", "create sts", "status")
_REPEATED = ("re-read", "status")
_FOR_EACH_CLAIM = ("keep pv", "reserve pv", "delete pvc")
# An incident, its weight, and the steps that it leads to.
_INCIDENTS = (
    ("corrupt-disk", 10, _HANDOFF),
    ("lose-volume", 4, _HANDOFF),
    ("misplace-volume", 1, _HANDOFF),
    ("restore-claims", 1, _HOLD),
    ("node-down", 2, ("re-read", "force-delete", "event Member")),
    ("zone-down", 2, ("force-delete", *_HANDOFF)),
    ("drain-zone", 3, _HANDOFF),
    ("fill-nodes", 2, _HANDOFF),
    ("oversize-request", 1, _HOLD),
    ("image-fault", 2, _HOLD),
    ("missing-secret", 1, _HOLD),
    ("bad-command", 1, _HOLD),
    ("out-of-memory", 1, _HOLD),
    ("member-down", 2, _HANDOFF),
    ("delete-all-claims", 0.5, _HOLD),
    ("orphan-fleet", 0.5, _DELETION),
    ("delete-claim", 1, ("keep pv", "re-read", "delete pod")),
    ("delete-fleet", 2, _DELETION),
    ("recreate-fleet", 2, _DELETION + _CREATION),
    ("scale-and-back", 3, _CHANGE),
    ("bad-image", 1, _CHANGE),
    ("autoscale", 0.5, ("history", "sample", *_CHANGE)),
)
_PLAIN_INCIDENTS = (
    ("retire-zone", 10, _HANDOFF),
    ("lose-volume", 3, _HANDOFF),
    ("drain-zone", 2, _HOLD),
    ("zone-down", 1, _HOLD),
    ("corrupt-disk", 1, _HOLD),
)
_SETUPS = (
    (Setup(), 10),
    (Setup(nodes_per_zone=1), 2),
    (Setup(strict=False), 4),
    (Setup(strict=False, nodes_per_zone=1), 1),
    (Setup(forced_detach_seconds=None), 2),
    (Setup(replicas=4, zones=2, nodes_per_zone=3), 2),
    (Setup(replicas=2, zones=1, nodes_per_zone=3), 4),
    (Setup(replicas=1, zones=1), 1),
    (Setup(replicas=2, zones=2, fleets=2), 1),
    (Setup(running=False), 1),
    (Setup("bucket-ordered"), 1),
    (Setup(fleets=0, plain=(Plain(),)), 2),
    (Setup(fleets=0, plain=(Plain(claims=2),)), 4),
    (Setup(fleets=0, plain=(Plain(claims=2, ordered=True),)), 3),
    (Setup(fleets=0, plain=(Plain(claims=2, consent=False),)), 2),
    (Setup(fleets=0, plain=(Plain(ordered=True, consent=False),)), 1),
    (Setup(replicas=2, zones=2, plain=(Plain(), Plain(consent=False))), 2),
    (Setup(replicas=2, zones=2, fleets=0, plain=(Plain(), Plain(ordered=True), Plain(claims=2))), 2),
)
_MAY_LAST = (
    *(
        "corrupt-disk",
        "member-down",
        "node-down",
        "zone-down",
        "drain-zone",
        "fill-nodes",
        "oversize-request",
    ),
    *("image-fault", "missing-secret", "bad-command", "restore-claims", "pause", "hold", "disown"),
    *("retire-zone", "change-consent", "offer"),
)
# Each second of these costs requests.
_RETRIED = ("partition", "api-outage", "slow-requests", "break-watch", "autoscale")
# Little else can happen after these.
_RARE = (
    "delete-crd",
    "delete-fleet",
    "orphan-fleet",
    "recreate-fleet",
    "delete-all-claims",
    "restore-claims",
)
_EXTRAS = list(faults_of(extras))
_ANY = [name for name in FAULTS if name not in _EXTRAS for _ in range(1 if name in _RARE else 2)]
_OF_THE_CONTROLLER = list(faults_of(controller))
_OF_A_COMMAND = ("interrupt", "interrupt", "crash", "crash", "late-write", "freeze", None)


def plan_for(seed):
    random = Random(seed)
    setup = _weighted(random, _SETUPS)[0]
    name, _, steps = _weighted(random, _PLAIN_INCIDENTS if setup.plain else _INCIDENTS)
    began, member = random.randint(40, 400), random.randrange(setup.replicas)
    seconds = None if name in _MAY_LAST and random.random() < 0.6 else _seconds_of_incident(random, name)
    faults = [Fault(name, began, seconds, member, random.randrange(12))]
    if seconds and random.random() < 0.5:
        faults.append(Fault("slow-start", began + seconds - 1, 400, member, random.randrange(3)))
    if random.random() < 0.04:  # It hides the deadline, and perhaps the member's recovery.
        faults.append(Fault("api-outage", began + random.choice((20, 400, 550)), random.choice((200, 700))))

    def fault(at, name=None, **trigger):
        name = name or random.choice(_OF_THE_CONTROLLER if random.random() < 0.3 else _ANY)
        lengths = (1, 8, 20, 60) if name in _RETRIED else (1, 8, 20, 60, 200, 400, 700, 900)
        seconds = None if name in _MAY_LAST and random.random() < 0.15 else random.choice(lengths)
        if name == "freeze":
            seconds += 1  # Or it ends on a round of the Lease, and never wakes as a stale leader.
        target = member if random.random() < 0.5 else random.randrange(setup.replicas)
        fleet = random.randrange(setup.fleets + len(setup.plain))
        return Fault(name, at, seconds, target, random.randrange(252), fleet, **trigger)

    repeated = _REPEATED + _FOR_EACH_CLAIM * any(plain.claims > 1 for plain in setup.plain)
    for verb, at in _commands(random, began, seconds) if "mark pod" in steps else ():
        faults.append(Fault(verb, at, random.choice((60, 900)), member, random.randrange(2)))
        if random.random() < 0.7:
            step, mishap = random.choice(_COMMANDS[verb]), random.choice(_OF_A_COMMAND)
            when = f"{random.choice(('before', 'during', 'after'))} {step}"
            faults.append(fault(at, mishap, when=when, skip=random.randrange(2) * (step in repeated)))
            faults.append(fault(at, when=f"{random.choice(('before', 'during'))} {random.choice(_UNDOING)}"))
    storm = 3 if random.random() < 0.15 else 1
    for _ in range(storm * random.randint(1, 3)):
        at, step = (began, random.choice(steps)) if setup.running else (0, random.choice(_CREATION))
        when = f"{random.choice(('before', 'during', 'after'))} {step}"
        skip = random.randrange(2) if storm > 1 or step in repeated else 0
        faults.append(fault(at, when=when, skip=skip, dwell=random.choice((0, 0, 0, 2, 12))))
    for _ in range(storm * random.randint(0, 3)):
        near = random.choice((began, began + 600, random.uniform(0, 1500)))
        faults.append(fault(round(max(0, near + random.uniform(-30, 10)), 1)))
    return Plan(
        (*faults, *_extras(seed, setup, began)),
        seed,
        setup,
        controllers=2 if random.random() < 0.25 else 1,
        replace_futile=random.random() < 0.05,
        keep_seconds=random.choice((300, 900, 900)),
        thorough=True,
    )


def _extras(seed, setup, began):
    """They bear on little else, so few runs have one. It spans the incident, or the replacement."""
    random = Random(f"{seed} extras")
    if setup.fleets and random.random() < 0.06:
        at = began + random.choice((-30, 0, 590, 600))
        yield Fault(
            random.choice(_EXTRAS), at, random.choice((1, 20, 700)), 0, random.randrange(3), len(setup.plain)
        )


def _commands(random, began, seconds):
    """Someone may heal the member before the controller does, and then turn to the disk that was kept."""
    replaced = began + 620
    if random.random() < 0.35:
        replaced = began + random.choice((20, 100, 599))
        yield "heal", replaced
    for _ in range(random.choice((0, 0, 1, 1, 2))):
        over = began + seconds if seconds and seconds < 1000 else 0
        verb = random.choice(("restore", "restore", "restore", "offer", "release"))
        yield verb, max(replaced, over) + random.choice((5, 40, 120, 290))


def _seconds_of_incident(random, name):
    return 400 if name in _RETRIED else random.choice((200, 590, 700, 1500))


def _weighted(random, rows):
    return random.choices(rows, [row[1] for row in rows])[0]
