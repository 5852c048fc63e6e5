"""`fleetlog status`"""

from collections.abc import Iterator
from datetime import datetime, timedelta

import click
from msgspec.structs import replace

from fleetlog.cli.moment import Moment, Where, load_moment, where_options
from fleetlog.cli.options.cluster import namespace_name
from fleetlog.cli.options.files import refuse_file_as_name
from fleetlog.cli.output import output_option, print_json, print_line, wrap
from fleetlog.cli.status.healing import published_by
from fleetlog.cli.status.report import Subject, report_on
from fleetlog.cli.status.restarts import may_need_other_room, with_restart_warnings
from fleetlog.cli.status.text import WIDTH, print_kept, print_report
from fleetlog.cli.text import tell
from fleetlog.cli.why.blind_spots import diagnoser_for
from fleetlog.cli.wording.kept import KeptReport, kept_reports
from fleetlog.eventlog.capture.api import API_FAILURES, Api
from fleetlog.eventlog.errors import FleetlogError
from fleetlog.eventlog.objects import CelldFleet, PersistentVolumeClaim, Pod, Ref, StatefulSet
from fleetlog.eventlog.objects.decode import decode
from fleetlog.eventlog.objects.kinds import KINDS
from fleetlog.projections.diagnosis.diagnose import DIAGNOSIS_KINDS, is_stuck
from fleetlog.projections.forecast.forecaster import FORECAST_KINDS
from fleetlog.projections.kept import kept_disks
from fleetlog.projections.lookup import unknown_name
from fleetlog.projections.members.clocks import TOLERATED_SKEW
from fleetlog.projections.members.owned import OwnedSet, owned_sets
from fleetlog.projections.times import parse_rfc3339, rfc3339
from fleetlog.reconciler.healing.sampling import REFINING_KINDS, VERDICT_KINDS
from fleetlog.reconciler.live import lease
from fleetlog.reconciler.rules.settings import Settings

_SUBJECT_KINDS = ("CelldFleet", "StatefulSet")
_KINDS = (*_SUBJECT_KINDS, "Pod", "PersistentVolumeClaim", "PersistentVolume", "Node")
_KINDS_OF_A_FILE = tuple(dict.fromkeys((*_KINDS, *DIAGNOSIS_KINDS)))
_PREFIXES = ("cf", "celldfleet", "celldfleets", "sts", "statefulset", "statefulsets", "statefulset.apps")


@click.command()
@click.argument("name", required=False)
@where_options
@click.option(
    "--operator-namespace",
    metavar="NAME",
    default=Settings().operator_namespace,
    show_default=True,
    type=namespace_name,
    help="Where the controller's Lease is.",
)
@output_option
def status(name: str | None, where: Where, operator_namespace: str, output: str) -> None:
    """Show how each fleet or StatefulSet stands, and the next step. It only reads.

    NAME is a fleet or a StatefulSet, as NAME, cf/NAME, sts/NAME or NAMESPACE/NAME. It may also be
    the owner of Pods with claims, such as a CloudNativePG Cluster.
    """
    refuse_file_as_name(name or "")
    prefix, _, bare = (name or "").rpartition("/")
    if prefix and prefix not in _PREFIXES:
        where = where.within(prefix)
    # A file has been read whole in any case.
    moment = load_moment(
        where, _KINDS_OF_A_FILE if where.files or where.history else _KINDS, cluster_wide=False
    )
    warnings = list(_blind_spots(_of_own_kinds(moment)))
    if moment.api and (more := _also_needed(moment)):
        moment = load_moment(where, tuple({*_KINDS, *more}), cluster_wide="Pod" in more)
    _, diagnoser = diagnoser_for(moment, _unplaced_members(moment))
    subjects = _select(_subjects(moment), bare, moment)
    fleets = any(isinstance(subject, CelldFleet) for subject in subjects)
    if moment.api and fleets and (warning := _lease_warning(moment.api, operator_namespace, moment.now)):
        warnings.insert(0, warning)
    reports = [report_on(subject, moment, where, diagnoser) for subject in subjects]
    reports = with_restart_warnings(reports, moment, where)
    reports.sort(key=lambda report: (not report.replacement, report.ready >= report.desired))
    ownerless = [] if bare else _ownerless_disks(subjects, moment)
    if output == "json":
        own = _of_own_kinds(moment)
        view = {"missing": own.missing, "forbidden": own.forbidden, "warnings": warnings}
        print_json({"at": moment.now, "workloads": reports, "other_kept_disks": ownerless, **view})
    else:
        if reports and moment.origin != "cluster":
            print_line(f"As of {rfc3339(moment.now)}")
        for index, report in enumerate(reports):
            if index:
                print_line()
            print_report(report, moment, where)
        if ownerless:
            print_line()
            print_line("Kept for a fleet or StatefulSet that has gone", bold=True)
            print_kept(ownerless)
    if not reports:
        tell(f"There is no fleet or StatefulSet {moment.scope}. {_widen(moment)}")
    for warning in warnings:
        tell("\n".join(wrap(f"Warning: {warning}", WIDTH)))


def _also_needed(moment: Moment) -> list[str]:
    """Kinds that are too many to read unless they bear on something."""
    cluster, kinds = moment.state.cluster, list[str]()
    if any(published_by(it).replacement for it in _subjects(moment) if not isinstance(it, OwnedSet)):
        # Whether a fresh disk would fit depends on everyone's Pods.
        kinds += ("Pod", *VERDICT_KINDS, *REFINING_KINDS)
    if cluster.noted_volumes() and not all(it.spec.volume_name for it in cluster.all(PersistentVolumeClaim)):
        kinds.append("Event")  # Only they say why a claim gets no disk.
    short = any(it.status.ready_replicas < it.spec.replicas for it in cluster.all(StatefulSet))
    if short or any(pod.claim_names and is_stuck(pod, moment.now) for pod in cluster.all(Pod)):
        kinds += (kind for kind in DIAGNOSIS_KINDS if kind != "Pod" or _unplaced_members(moment))
    if may_need_other_room(moment):
        kinds += FORECAST_KINDS
    return kinds


def _unplaced_members(moment: Moment) -> list[Pod]:
    unplaced = (pod for pod in moment.state.cluster.all(Pod) if not pod.spec.node_name)
    return [
        pod
        for pod in unplaced
        if (owner := pod.metadata.controller) and (pod.claim_names or owner.kind == "StatefulSet")
    ]


def _of_own_kinds(moment: Moment) -> Moment:
    """What a diagnosis lacks is for `why` to tell."""
    missing, forbidden, stale = (
        tuple(kind for kind in kinds if kind in _KINDS)
        for kinds in (moment.missing, moment.forbidden, moment.stale)
    )
    narrowed = {kind: scope for kind, scope in moment.narrowed.items() if kind in _KINDS}
    return replace(moment, missing=missing, forbidden=forbidden, stale=stale, narrowed=narrowed)


def _ownerless_disks(subjects: list[Subject], moment: Moment) -> list[KeptReport]:
    shown = {(ref.namespace, ref.name) for ref in map(_ref, subjects)}
    return kept_reports(
        disk
        for disk in kept_disks(moment.state.cluster)
        if moment.namespace in (None, disk.pod.namespace)
        and (disk.pod.namespace, disk.workload.name) not in shown
    )


def _subjects(moment: Moment) -> list[Subject]:
    cluster = moment.state.cluster
    plain = [s for s in cluster.all(StatefulSet) if not cluster.fleet_with_uid(s.metadata.fleet_uid or "")]
    found: list[Subject] = [*cluster.all(CelldFleet), *plain, *owned_sets(moment.state, moment.now)]
    if not found and "StatefulSet" in moment.forbidden:
        raise FleetlogError(
            f"Listing {', '.join(moment.forbidden)} objects is forbidden {moment.scope}.",
            "Choose another namespace with -n, or ask for the right to list them.",
        )
    wanted = [subject for subject in found if moment.namespace in (None, _ref(subject).namespace)]
    return sorted(wanted, key=_ref)


def _ref(subject: Subject) -> Ref:
    return subject.owner if isinstance(subject, OwnedSet) else subject.ref


def _select(subjects: list[Subject], name: str, moment: Moment) -> list[Subject]:
    chosen = [subject for subject in subjects if name in ("", _ref(subject).name)]
    if chosen or not name:
        return chosen
    known = (f"{ref.namespace}/{ref.name}" for ref in map(_ref, subjects))
    advice = "Leave the name out." if subjects else _widen(moment)
    raise unknown_name(f"No fleet or StatefulSet {moment.scope} is called {name}.", name, known, advice)


def _widen(moment: Moment) -> str:
    if moment.origin == "dump" and all(kind in moment.missing for kind in _SUBJECT_KINDS):
        return "Add sts, and cf for fleets, to the kinds in `kubectl get`."
    return "Try another with -n, or -A." if moment.namespace else "Check the cluster, or the file and --at."


def _blind_spots(moment: Moment) -> Iterator[str]:
    if forbidden := [kind for kind in moment.forbidden if not KINDS[kind].optional]:
        yield f"Forbidden to list: {', '.join(forbidden)}. What they would tell is left out."
    for namespace in set(moment.narrowed.values()):
        yield f"Only namespace {namespace} could be listed for: {', '.join(moment.narrowed)}."
    # A cluster with no CRD has no fleets to miss.
    if absent := [
        kind for kind in moment.missing if kind not in (*moment.forbidden, "CelldFleet", *REFINING_KINDS)
    ]:
        yield f"Not in the input: {', '.join(absent)}. What they would tell is left out."
    if moment.stale:
        yield f"Not being watched at this time, and so perhaps stale: {', '.join(moment.stale)}."


def _lease_warning(api: Api, namespace: str, now: datetime) -> str | None:
    """Unless a controller is there to act on a fleet, and to keep its status true."""
    path = f"/apis/coordination.k8s.io/v1/namespaces/{namespace}/leases/{lease.NAME}"
    try:
        reply = api.request("GET", path, timeout_seconds=lease.REQUEST_SECONDS)
        spec = (
            lease.LeaseSpec()
            if reply.code == 404
            else decode(reply.accepted(), lease.StoredLease, "the Lease").spec
        )
    except API_FAILURES as failure:
        return f"Cannot read the Lease in {namespace}, so a controller may not be running. {failure.cause}"
    renewed = parse_rfc3339(spec.renew_time or "") if spec.holder_identity else None
    if renewed and now - renewed <= timedelta(seconds=spec.lease_duration_seconds) + TOLERATED_SKEW:
        return None
    last = f" (last renewed at {rfc3339(renewed)})" if renewed else ""
    return (
        f"No controller holds the Lease in {namespace}{last}, so nothing is healed and a fleet's status "
        "may be stale. Start the controller, or name its namespace with --operator-namespace."
    )
