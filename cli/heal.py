"""`fleetlog heal`"""

import re

import click

from fleetlog.cli.applying import (
    Applying,
    LiveView,
    RequestPlan,
    applying_options,
    command_line,
    dead_node_advice,
    described,
    force_option,
    print_field,
    refuse,
)
from fleetlog.cli.moment import Where
from fleetlog.cli.options.cluster import cluster_options
from fleetlog.cli.output import print_line, print_wrapped
from fleetlog.cli.why.target import parse_target
from fleetlog.eventlog.capture.api import ClusterChoice
from fleetlog.eventlog.errors import FleetlogError
from fleetlog.eventlog.objects import Pod, StatefulSet
from fleetlog.eventlog.objects.names import workload_name
from fleetlog.projections.cluster import has_handoff_mark
from fleetlog.projections.counts import length
from fleetlog.projections.diagnosis.diagnose import Diagnoser, is_pending
from fleetlog.projections.kept import Stage, kept_disks
from fleetlog.projections.lookup import unknown_name
from fleetlog.projections.members.disk import identify
from fleetlog.projections.members.member import Member, member_set
from fleetlog.projections.times import rfc3339
from fleetlog.reconciler.live.command import request_for

# By a word in the image's name.
_HARMS = {
    "etcd": "etcd: a member with an empty disk must be removed from its cluster and added again",
    "zookeeper": "ZooKeeper: a voter with an empty disk can lose committed writes",
    "kafka": "Kafka: a KRaft voter with an empty disk can lose committed writes, and a topic with one "
    "replica loses what was here",
    "cassandra": "Cassandra: a node with an empty disk needs Cassandra's own replace procedure",
    "scylla": "Scylla: a node with an empty disk needs Scylla's own replace procedure",
    "postgres": "Postgres: a primary may hold the only copy of its data",
    "prometheus": "Prometheus: its disk holds the only copy of its samples",
}
_ANY_HARM = (
    "An empty disk harms some programs: etcd, ZooKeeper, KRaft voters, Cassandra, Scylla, and any that holds "
    "the only copy of its data."
)
# By a label on the operator's Pods. Scylla's are in a StatefulSet, but need its replace procedure.
_OPERATORS = {
    "cnpg.io/cluster": ("CloudNativePG", "annotate", "pod", "alpha.cnpg.io/unrecoverable=true"),
    "strimzi.io/cluster": ("Strimzi", "annotate", "pod", "strimzi.io/delete-pod-and-pvc=true"),
    "scylla/cluster": ("the Scylla operator", "label", "service", "scylla/replace="),
}


@click.command()
@click.argument("pod")
@force_option
@applying_options(timeout="10m")
@cluster_options
def heal(pod: str, force: bool, applying: Applying, namespace: str | None, cluster: ClusterChoice) -> None:
    """Give a StatefulSet's stranded member a fresh disk, and keep the old one so that you can go back.

    POD is NAME, pod/NAME or NAMESPACE/NAME. It prints the plan, and acts only with --apply. It needs
    nothing in the cluster, and uses your own rights. Exits 1 if the heal is refused or does not finish.
    """
    target, where = parse_target((pod,), ""), Where(namespace=namespace, cluster=cluster)
    if not target.is_one_pod:
        raise FleetlogError(f"{pod!r} is not one Pod.", "Name the member to heal, such as kafka-2.")
    view = LiveView(where.within(target.namespace) if target.namespace else where, places_a_pod=True)
    workload, member = _member(view, target.name)
    request = request_for(view.cluster, "heal", view.namespace, member.name, force=force)
    plan = RequestPlan(view, request, applying, "heal", f"{view.namespace}/{member.name}")
    _print_diagnosis(view, member)
    for disk in kept_disks(view.cluster, workload.ref):
        if disk.note.member == member.name and disk.stage is Stage.KEPT:
            since = f"{described(disk)} has been kept since {rfc3339(disk.note.replaced_at)}."
            print_field("Earlier", f"{since} To go back:", command_line(where, "disks", "restore", disk.name))
    if plan.is_possible:
        plan.print_gates()
        _print_plan(view, member, plan)
    plan.conclude()


def _member(view: LiveView, name: str) -> tuple[StatefulSet, Member]:
    """It may be between two Pods, as after a heal that was interrupted."""
    pod = view.cluster.get(Pod, view.namespace, name)
    workload = view.cluster.get(StatefulSet, view.namespace, workload_name(name))
    found = member_set(view.state, workload) if workload else None
    member = next((it for it in (*found.members, *found.leaving) if it.name == name), None) if found else None
    if pod:
        _refuse_if_not_for_us(view, pod, member)
    if workload is None or member is None:
        pods = sorted(view.cluster.all(Pod), key=lambda it: (not is_pending(it), it.ref))
        known = (f"{it.metadata.namespace}/{it.metadata.name}" for it in pods if it.claim_names)
        cause = f"No Pod {view.moment.scope} is called {name}."
        raise unknown_name(cause, name, known, "Try another namespace with -n.")
    return workload, member


def _refuse_if_not_for_us(view: LiveView, pod: Pod, member: Member | None) -> None:
    name, owner = pod.metadata.name, pod.metadata.controller
    if not pod.claim_names:
        refuse(f"{name} has no claim, so it has no disk to replace")
    for label, (operator, verb, kind, trigger) in _OPERATORS.items():
        if label in pod.metadata.labels:
            refuse(
                f"{name} is made by {operator}, which replaces disks in its own way",
                "Read its manual first, as it does not keep the old disk. This is its trigger:",
                view.where.kubectl(view.namespace, verb, kind, name, trigger),
            )
    if member is None or member.pod is None:
        made = f"is made by {owner.kind} {owner.name}" if owner else "has no owner"
        refuse(f"{name} {made}. Only the members of Kubernetes' own StatefulSets can be healed")
    dead = dead_node_advice(view.state, view.where, view.namespace, name)
    if dead and pod.metadata.deleting and not has_handoff_mark(pod):
        refuse(f"{name} is stuck terminating on a dead node, and is never deleted by force", *dead)


def _print_diagnosis(view: LiveView, member: Member) -> None:
    if member.pod is None or not is_pending(member.pod) or member.pod.metadata.deleting:
        print_line(f"{member.name} is {member.health.state}.", bold=True)
        return
    diagnosis = Diagnoser(view.cluster, view.moment.now, view.moment.missing).diagnose(member.pod)
    print_wrapped(diagnosis.summary, bold=True)
    for cause in diagnosis.causes if len(diagnosis.causes) > 1 else ():  # The summary says the first.
        print_field("Cause", cause.summary)
    print_field("More", "For other ways out:", command_line(view.where, "why", diagnosis.pod))


def _print_plan(view: LiveView, member: Member, plan: RequestPlan) -> None:
    print_line()
    print_line("Plan", bold=True)
    print_field("Do", f"Delete Pod {member.name} and its claims. The StatefulSet makes them again, empty.")
    for disk in member.disks:
        if volume := disk.own_volume:
            about = ", ".join(filter(None, (volume.spec.capacity.get("storage"), identify(volume).zone)))
            print_field("Loses", f"All that is on claim {disk.name}: volume {disk.volume_name} ({about}).")
        else:
            print_field("Loses", f"Claim {disk.name}, which has no volume to keep.")
    images = [it.image for it in member.pod.spec.containers] if member.pod else []
    print_field("Beware", " ".join((_ANY_HARM, *(f"This looks like {it}." for it in harms(images)))))
    if not (kept := [disk.volume_name for disk in member.disks if disk.own_volume]):
        print_field("Undo", "There is none, as there is no old disk to go back to.")
        return
    print_field(
        "Keeps",
        f"Each old volume, for {length(plan.settings.keep_for.total_seconds())}. Without a controller "
        f"nothing expires: you pay for it until you run `{command_line(view.where, 'disks', 'release')}`.",
    )
    undo = command_line(view.where, "disks", "restore", kept[0], "--apply")
    print_field("Undo", "Once a node can use the old disk again:", undo)


def harms(images: list[str]) -> list[str]:
    """Only the image's own name counts: a registry or a sidecar may be named after another program."""
    names = [re.split("[:@]", image.rpartition("/")[2])[0] for image in images]
    programs = [name for name in names if not re.search("exporter|reloader", name)]
    return [harm for word, harm in _HARMS.items() if any(word in name for name in programs)]
