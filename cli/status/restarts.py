"""Members that are Ready now, and could not come back from a restart."""

from msgspec.structs import replace

from fleetlog.cli.check.view import forecaster_of
from fleetlog.cli.moment import Moment, Where
from fleetlog.cli.status.report import WorkloadReport
from fleetlog.cli.why.fixes import advice_for
from fleetlog.eventlog.objects import Pod, StatefulSet
from fleetlog.projections.diagnosis.words import listed


def with_restart_warnings(
    reports: list[WorkloadReport], moment: Moment, where: Where
) -> list[WorkloadReport]:
    forecaster, warned = forecaster_of(moment), []
    for report in reports:
        pods = (moment.state.cluster.get(Pod, report.namespace, member.name) for member in report.members)
        stuck = [advice_for(it, where) for it in forecaster.stuck_if_restarted(filter(None, pods))]
        is_calm = report.reason in ("Provisioned", "MembersReady", "RollingOut") and not report.rules
        if stuck and is_calm:  # Any present trouble has the more pressing step.
            names = listed(found.pod.partition("/")[2] for found in stuck)
            step = f"Put off any rollout or drain that would restart {names}, or be ready with the remedy."
            report = replace(
                report, next_step=step, inspect=where.fleetlog("check", "-n", report.namespace) or ""
            )
        warned.append(replace(report, stuck_if_restarted=stuck))
    return warned


def may_need_other_room(moment: Moment) -> bool:
    """Whether a restart could take a member to another node, or make it larger. Others' Pods then matter."""
    cluster = moment.state.cluster
    members = [
        pod for pod in cluster.all(Pod) if pod.claim_names or pod.metadata.fleet_uid or _is_member(pod)
    ]
    found = forecaster_of(moment).restarts(members).pods if "Node" not in moment.missing else []
    changing = any(it.status.updated_replicas < it.status.replicas for it in cluster.all(StatefulSet))
    return changing or any(it.to != it.node for it in found)


def _is_member(pod: Pod) -> bool:
    owner = pod.metadata.controller
    return owner is not None and owner.kind == "StatefulSet"
