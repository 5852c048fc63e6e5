"""`fleetlog disks`, `disks restore` and `disks release`"""

import re
from functools import partial

import click
from click.core import ParameterSource

from fleetlog.cli.applying import (
    Applying,
    LiveView,
    RequestPlan,
    applying_options,
    command_line,
    described,
    force_option,
    print_field,
    refuse,
)
from fleetlog.cli.moment import Moment, Where, load_moment, where_options
from fleetlog.cli.options.cluster import cluster_options
from fleetlog.cli.output import output_option, print_json, print_line, print_table, print_wrapped
from fleetlog.cli.text import tell
from fleetlog.eventlog.capture.api import ClusterChoice
from fleetlog.eventlog.errors import FleetlogError
from fleetlog.eventlog.objects import PersistentVolume, StatefulSet
from fleetlog.projections.counts import counted, length
from fleetlog.projections.kept import KeptDisk, Stage, kept_disk, kept_disks
from fleetlog.projections.lookup import unknown_name
from fleetlog.projections.members.member import Member, member_set
from fleetlog.projections.times import rfc3339
from fleetlog.reconciler.live.command import request_for

_LABEL = "[a-z0-9]([a-z0-9-]*[a-z0-9])?"
_LONGEST_NAME = 253


@click.group(invoke_without_command=True, subcommand_metavar="[restore|release ...]")
@where_options
@output_option
def disks(where: Where, output: str) -> None:
    """List the old disks that are kept. It only reads."""
    context = click.get_current_context()
    if verb := context.invoked_subcommand:
        # A --context that was passed over would send the change to another cluster.
        if any(context.get_parameter_source(it) is ParameterSource.COMMANDLINE for it in context.params):
            raise click.UsageError(f"Put the options after `{verb}`.")
        return
    moment = load_moment(where, ("PersistentVolume", "PersistentVolumeClaim"), cluster_wide=False)
    _require_volumes(moment)
    everywhere = [disk for disk in kept_disks(moment.state.cluster) if disk.set_aside]
    found = [disk for disk in everywhere if moment.namespace in (None, disk.pod.namespace)]
    found.sort(key=lambda disk: (disk.pod, disk.note.replaced_at, disk.note.claim))
    if output == "json":
        print_json({"at": moment.now, "disks": list(map(_as_json, found))})
    elif found:
        _print_disks(found, moment, where)
    else:
        tell(f"No disk is kept {moment.scope}.{' For other namespaces, add -A.' if everywhere else ''}")
    if found and ("PersistentVolumeClaim" in moment.missing or moment.narrowed):
        tell("Warning: not all claims are in view, so a disk that is listed as kept may be in use.")
    if moment.stale:
        tell(f"Warning: not being watched at this time, and so perhaps stale: {', '.join(moment.stale)}.")


def _require_volumes(moment: Moment) -> None:
    if "PersistentVolume" in moment.forbidden:
        raise FleetlogError(
            "Listing PersistentVolume objects is forbidden, and only they say which disks are kept.",
            "Ask for the right to list persistentvolumes.",
        )
    if "PersistentVolume" in moment.missing:
        raise FleetlogError(
            "The input holds no PersistentVolume objects.", "Add them: kubectl get pv,pvc -A -o json"
        )


def _as_json(disk: KeptDisk) -> dict[str, object]:
    note = disk.note
    return {
        "volume": disk.name,
        "namespace": disk.pod.namespace,
        "claim": note.claim,
        "zone": disk.zone,
        "size": disk.size,
        "reason": note.reason,
        "replaced_at": note.replaced_at,
        "keep_until": note.keep_until,
        "member": note.member,
        "state": disk.stage,
        "offered_as": note.offered_as if disk.stage in (Stage.RESERVED, Stage.OFFERED) else "",
    }


def _print_disks(found: list[KeptDisk], moment: Moment, where: Where) -> None:
    def row(disk: KeptDisk) -> tuple[str, ...]:
        note = disk.note
        if disk.stage is Stage.KEPT:
            state = (
                f"kept until {rfc3339(note.keep_until)}{' (overdue)' if note.keep_until < moment.now else ''}"
            )
        elif disk.stage is Stage.RELEASING:
            state = "released, and not yet deleted"
        else:
            held = "offered as" if disk.stage is Stage.OFFERED else "reserved for"
            state = f"{held} claim {note.offered_as or note.claim}"
        ago = length((moment.now - note.replaced_at).total_seconds())
        claim = f"{disk.pod.namespace}/{note.claim}"
        return disk.name, claim, disk.zone or "-", disk.size, note.reason, f"{ago} ago", state

    if moment.origin != "cluster":
        print_line(f"As of {rfc3339(moment.now)}")
    print_table([("VOLUME", "CLAIM", "ZONE", "SIZE", "REASON", "REPLACED", "STATE"), *map(row, found)])
    if moment.origin == "cluster":
        tell(f"To go back to one: {command_line(where, 'disks', 'restore', 'VOLUME')}")
        tell(f"To let one go:     {command_line(where, 'disks', 'release', 'VOLUME')}")
        tell("Without a controller, nothing expires.")


def _claim_name(name: str) -> str:
    if len(name) > _LONGEST_NAME or not re.fullmatch(rf"{_LABEL}(\.{_LABEL})*", name):
        raise click.BadParameter(
            f"{name[:64]!r} is no name for a claim. Use up to {_LONGEST_NAME} of a-z, 0-9, and inner dashes "
            "and dots. To impersonate a user, write --as-user."
        )
    return name


@disks.command()
@click.argument("volume")
@click.option(
    "--as",
    "claim",
    metavar="CLAIM",
    type=_claim_name,
    help="Offer the volume as a new claim of this name, to copy data off. The member is left alone.",
)
@force_option
@applying_options(timeout="10m")
@partial(cluster_options, as_flag="--as-user")
def restore(
    volume: str,
    claim: str | None,
    force: bool,
    applying: Applying,
    namespace: str | None,
    cluster: ClusterChoice,
) -> None:
    """Put a member back on its old disk, and keep the fresh one.

    It prints the plan, and acts only with --apply. Exits 1 if it is refused or does not finish.
    """
    view, disk = _find(volume, Where(namespace=namespace, cluster=cluster), places_a_pod=claim is None)
    if claim:
        _offer(view, disk, claim, applying)
        return
    if disk.stage is Stage.KEPT and not view.cluster.known(disk.workload):
        refuse(
            f"{disk.workload} does not exist, so no member can go back to this disk",
            "To use it through a claim of your own:",
            command_line(view.where, "disks", "restore", disk.name, "--as=CLAIM"),
        )
    request = request_for(view.cluster, "restore", view.namespace, disk.name, force=force)
    plan, member = RequestPlan(view, request, applying, "disks", "restore", disk.name), _member(view, disk)
    if member and plan.is_possible:
        plan.print_gates()
        _heading()
        olds = [it for it in kept_disks(view.cluster, disk.workload) if it.name in request.volumes]
        print_field("Do", f"Restart Pod {member.name}, which is {member.health.state}, on its old disk:")
        for old in olds:
            print_field("", f"{described(old)}.")
        print_field("Loses", f"What it has written since {rfc3339(disk.note.replaced_at)}.")
        claims = {old.note.claim for old in olds}
        if fresh := [it.volume_name for it in member.disks if it.own_volume and it.name in claims]:
            days = length(plan.settings.keep_for.total_seconds())
            print_field("Keeps", f"The disk that it has now, for {days}: {', '.join(fresh)}.")
            undo = command_line(view.where, "disks", "restore", fresh[0], "--apply")
            print_field("Undo", "To return to that one:", undo)
    plan.conclude()


def _offer(view: LiveView, disk: KeptDisk, claim: str, applying: Applying) -> None:
    for workload in view.cluster.all(StatefulSet):
        prefixes = (
            f"{it.metadata.name}-{workload.metadata.name}" for it in workload.spec.volume_claim_templates
        )
        if any(re.fullmatch(rf"{re.escape(prefix)}-\d+", claim) for prefix in prefixes):
            refuse(
                f"a member of StatefulSet {workload.metadata.name} would mount a claim called {claim}",
                "Choose another name. To put the member back on this disk, leave --as out.",
            )
    request = request_for(view.cluster, "offer", view.namespace, disk.name, claim=claim)
    plan = RequestPlan(view, request, applying, "disks", "restore", disk.name, f"--as={claim}")
    if plan.decided.intent == "offer-disk":
        _heading()
        print_field("Do", f"Create claim {claim} in namespace {view.namespace}, on this volume.")
        print_field(
            "", f"{disk.note.member} is left alone. Mount the claim in a Pod of your own to copy data off."
        )
        undo = view.where.kubectl(view.namespace, "delete", "pvc", claim)
        print_field("Undo", "The volume stays kept when you delete the claim, and its time runs on:", undo)
    plan.conclude()


@disks.command()
@click.argument("volume")
@applying_options(timeout="2m")
@cluster_options
def release(volume: str, applying: Applying, namespace: str | None, cluster: ClusterChoice) -> None:
    """Let a kept disk go, so that its driver deletes it. This destroys its data.

    It prints the plan, and acts only with --apply. Exits 1 if it is refused, or the volume stays.
    """
    view, disk = _find(volume, Where(namespace=namespace, cluster=cluster), places_a_pod=False)
    request = request_for(view.cluster, "release", view.namespace, disk.name)
    plan, note = RequestPlan(view, request, applying, "disks", "release", disk.name), disk.note
    if disk.stage is Stage.RELEASING:
        print_field("State", f"{plan.decided.message}.")
    elif plan.decided.intent != "refuse":
        _heading()
        if note.policy == "Delete":
            print_field(
                "Do", "Give the volume its reclaim policy Delete again, so that its driver deletes it."
            )
            print_field("Loses", "All the data on it, for good. There is no undo.")
        else:
            print_field(
                "Do", f"Stop keeping the volume. Its policy was {note.policy}, so it stays, with its data."
            )
        if note.volumes > 1:
            together = counted(note.volumes, "volume")
            print_field("Beware", f"{together} were replaced together, and a restore needs them all.")
        if (member := _member(view, disk)) and not member.health.ready:
            print_field("Beware", f"{member.name} is not Ready, so you may yet need this disk.")
    plan.conclude()


def _find(name: str, where: Where, *, places_a_pod: bool) -> tuple[LiveView, KeptDisk]:
    """The volume says which namespace to look at."""
    moment = load_moment(where, ("PersistentVolume",))
    _require_volumes(moment)
    name = name.removeprefix("pv/").removeprefix("persistentvolume/")
    namespace = _kept(name, moment, where).pod.namespace
    if where.namespace not in (None, namespace):
        raise FleetlogError(f"Volume {name} is of namespace {namespace}.", "Check the name, or leave -n out.")
    view = LiveView(where.within(namespace), places_a_pod=places_a_pod)
    disk = _kept(name, view.moment, where)
    print_wrapped(f"{described(disk)} is an old disk of {namespace}/{disk.note.member}.", bold=True)
    return view, disk


def _kept(name: str, moment: Moment, where: Where) -> KeptDisk:
    cluster, listing = moment.state.cluster, command_line(where, "disks", "-A")
    if (volume := cluster.get(PersistentVolume, "", name)) is None:
        known = (disk.name for disk in kept_disks(cluster))
        raise unknown_name(
            f"No volume is called {name}.", name, known, f"List the kept ones with `{listing}`."
        )
    bound = volume.spec.claim_ref if volume.status.phase == "Bound" else None
    in_use = f", and claim {bound.namespace}/{bound.name} is using it" if bound else ""
    return kept_disk(volume, cluster) or refuse(
        f"volume {name} is not kept{in_use}", "List the kept ones:", listing
    )


def _member(view: LiveView, disk: KeptDisk) -> Member | None:
    workload = view.cluster.get(StatefulSet, view.namespace, disk.workload.name)
    members = member_set(view.state, workload).members if workload else ()
    return next((member for member in members if member.name == disk.note.member), None)


def _heading() -> None:
    print_line()
    print_line("Plan", bold=True)
