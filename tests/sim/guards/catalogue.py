"""Every safety guard. An edit with no replacement turns a condition into `False`."""

from functools import partial
from itertools import pairwise

from tests.sim.guards.guard import Edit, Guard

force_delete = partial(Edit, "reconciler/healing/force_delete.py")
handoff = partial(Edit, "reconciler/healing/handoff.py")
group = partial(Edit, "reconciler/healing/group.py")
judge = partial(Edit, "reconciler/healing/judge.py")
health = partial(Edit, "projections/members/health.py")
notices = partial(Edit, "projections/members/notices.py")
fresh_disk = partial(Edit, "projections/diagnosis/fresh_disk.py")
deletion = partial(Edit, "reconciler/subjects/celld/deletion.py")
foreign_objects = partial(Edit, "reconciler/subjects/celld/foreign_objects.py")
lifecycle = partial(Edit, "reconciler/subjects/celld/lifecycle.py")
view = partial(Edit, "reconciler/subjects/celld/view.py")
provisioning = partial(Edit, "reconciler/subjects/celld/provisioning.py")
takeover = partial(Edit, "reconciler/subjects/celld/takeover.py")
owned = partial(Edit, "reconciler/subjects/celld/owned_objects.py")
routing = partial(Edit, "reconciler/subjects/celld/routing.py")
scaling = partial(Edit, "reconciler/subjects/celld/scaling.py")
controller = partial(Edit, "reconciler/engine/controller.py")
engine = partial(Edit, "reconciler/engine/tick.py")
executor = partial(Edit, "reconciler/live/executor.py")
lease = partial(Edit, "reconciler/live/lease.py")
election = partial(Edit, "reconciler/live/election.py")
rivals = partial(Edit, "reconciler/live/election.py")
requests = partial(Edit, "reconciler/live/requests.py")
client = partial(Edit, "eventlog/capture/client.py")
kubeconfig = partial(Edit, "eventlog/capture/kubeconfig.py")
transport = partial(Edit, "eventlog/capture/transport.py")
clocks = partial(Edit, "projections/members/clocks.py")
news = partial(Edit, "projections/news.py")
state = partial(Edit, "projections/state.py")
decide = partial(Edit, "reconciler/engine/decide.py")
fleet = partial(Edit, "reconciler/subjects/celld/subject.py")

keeping = partial(Edit, "reconciler/healing/keeping.py")
asked = partial(Edit, "reconciler/healing/requests.py")
kept_disk = partial(Edit, "reconciler/subjects/kept_disk.py")
statefulset = partial(Edit, "reconciler/subjects/statefulset.py")

_EXECUTOR = "test tests/lab/test_capture_executor.py::"
# Versions are never reused, short of a restore, so only a hand-made request has a wrong UID alone.
_WRONG_UID = f"{_EXECUTOR}test_no_write_passes_a_wrong_guard"
_PROJECTIONS = "test tests/projections/test_projections.py::"
_ANY_CLAIM_VERSION = handoff("claim.metadata.resource_version != marked.versions[claim.metadata.uid]")
_NO_AGE_LIMIT = executor('self._clock.monotonic() > self._fresh_until.get(fleet, float("-inf"))')


def guard(name, witness, *edits):
    return Guard(name, witness if " " in witness else f"scenario {witness}", edits)


def _not_asked(rule):
    """Before a replacement begins."""
    return judge(f"        or {rule}\n        or {_AFTER[rule]}", f"        or {_AFTER[rule]}")


_ASKED = (
    "_configuration(group, member, now)",
    "_no_old_disk(group, member)",
    "_still_attached(group, member, down_since, now)",
    "_only_disk(group, member)",
    "_held(group, member, now)",
    "_several_down(group, member)",
    "_not_yet_scheduled(member)",
    "_futile(group, member, now)",
    "_no_real_survivor(group, member)",
    "_replace_when_due(",
)
_AFTER = dict(pairwise(_ASKED))
_DOWN_SURVIVOR_COUNTS = judge("not other.health.ready or other.health.since is None")

_WHO_IS_REPLACED = [
    guard(
        "H1-delay",
        "healing/member_returns_in_time",
        judge("begins + group.settings.replacement_delay", "begins"),
    ),
    guard(
        "H1-survivor-window",
        "healing/claims_deleted_one_after_another",
        judge("ready_since + group.settings.survivor_window", "ready_since"),
    ),
    guard(
        "H1-new-delay-on-a-node",
        "excuses/member_gets_a_node_at_the_last_moment",
        clocks('"PodScheduled") if pod.spec.node_name', '"PodScheduled") if False'),
    ),
    guard(
        "H3-one-down",
        "healing/member_is_spared_while_another_waits_for_its_image",
        _not_asked("_several_down(group, member)"),
        _DOWN_SURVIVOR_COUNTS,
    ),
    guard(
        "B1-only-disk",
        "healing/only_disk_is_spared",
        judge("down_since, now)\n        or _only_disk(group, member)", "down_since, now)"),
    ),
    guard(
        "H2-no-disk",
        "healing/old_claim_that_never_bound_is_spared",
        judge('group.disk(member).state != "bound"'),
    ),
    guard(
        "H2-image-or-configuration",
        "healing/image_or_configuration_wait_is_spared",
        _not_asked("_configuration(group, member, now)"),
    ),
    guard(
        "H2-every-image-reason",
        "excuses/every_image_reason_counts",
        Edit("projections/members/image_reasons.py", '    "RegistryUnavailable",\n', ""),
    ),
    guard("H2-out-of-memory", "excuses/killed_for_memory", health('    "OOMKilled",\n', "")),
    guard("H2-command", "excuses/command_cannot_be_run", health('    "StartError",\n', "")),
    guard("H2-command-in-a-shell", "excuses/command_cannot_be_run", health("(126, 127)", "()")),
    guard(
        "H2-run-after-a-fault",
        "excuses/run_after_a_kill_for_memory",
        judge("until and now >= until:", "until:"),
    ),
    guard(
        "H2-new-disk",
        "healing/fresh_disk_is_not_replaced_again",
        judge("claim_made >= pod_made - group.settings.new_disk_age"),
    ),
    guard(
        "H4-ready-member",
        "healing/lost_claim_is_replaced_at_once",
        judge("if member.health.ready:\n        left", "if False:\n        left"),
    ),
    guard(
        "H4-volume-is-read",
        "healing/volume_that_was_never_seen_is_not_lost",
        group("self.account.found_missing(it.volume_name)", "True"),
    ),
    guard(
        "B15-volumes-are-read",
        "handoff/survivor_loses_its_volume_midway_unseen",
        group("(*volumes, *nodes)", "nodes"),
    ),
    guard(
        "B15-nodes-are-read",
        "handoff/survivor_loses_its_node_midway_unseen",
        group("(*volumes, *nodes)", "volumes"),
    ),
    guard(
        "B15-read-before-the-pod-goes",
        "healing/survivor_loses_its_volume_unseen",
        handoff(
            "writes.delete(pod))\n    return step.reading(*group.supports_of_survivors(member))",
            "writes.delete(pod))\n    return step",
        ),
    ),
    guard(
        "B15-read-before-a-release",
        "healing/claim_deleted_while_a_survivor_is_lost_unseen",
        Edit("reconciler/healing/heal.py", "*group.supports_of_survivors(member)", ""),
    ),
    guard(
        "H4-lost-claim-is-no-proof",
        "healing/lost_claim_whose_volume_exists",
        group("it.volume_out_of_view and self", 'it.state == "lost" or it.volume_out_of_view and self'),
    ),
    guard(
        "H4-hold",
        "holds/hold_keeps_a_claim_whose_volume_is_lost",
        judge("held := _held(group, member, now)", "held := None"),
    ),
    guard(
        "H5-for-H1",
        "healing/fresh_disk_waits_for_the_statefulset",
        judge(
            "return Announced(member.name, rule, waiting_for,", "Announced(member.name, rule, waiting_for,"
        ),
    ),
    guard(
        "H5-for-H4",
        "healing/fresh_disk_waits_for_the_scheduler",
        judge(
            "return Announced(member.name, Rule.SCHEDULER_FIRST",
            "Announced(member.name, Rule.SCHEDULER_FIRST",
        ),
    ),
    guard(
        "H5-for-H7",
        "healing/claim_deleted_by_hand_waits_for_the_scheduler",
        judge("return Spared(member.name, Rule.SCHEDULER_FIRST", "Spared(member.name, Rule.SCHEDULER_FIRST"),
    ),
    guard(
        "H5-observed",
        "healing/fresh_disk_waits_for_the_statefulset",
        judge("if not group.workload.observed:", "if False:"),
    ),
    guard("H5-decided", "healing/fresh_disk_waits_for_the_scheduler", judge("not other.decided")),
    guard(
        "H7-several-claims",
        "healing/all_claims_deleted_by_hand",
        judge('group.disk(other).state == "deleting"'),
    ),
    guard(
        "H7-time-to-delete-the-rest",
        "healing/all_claims_deleted_by_hand",
        judge(" + group.settings.time_to_delete_claims", ""),
    ),
    guard(
        "H7-others-ready",
        "healing/claim_deleted_while_another_member_is_down",
        judge("doubt := _doubt_about_survivors(group, member)", "doubt := None"),
    ),
    guard(
        "B14-still-attached",
        "excuses/disk_that_never_detaches",
        _not_asked("_still_attached(group, member, down_since, now)"),
    ),
    guard(
        "B14-attachments-unread",
        "excuses/attachments_cannot_be_read",
        judge('"VolumeAttachment" not in group.sight.readable'),
    ),
    guard(
        "B14-time-to-detach",
        "excuses/detach_that_nothing_shows",
        judge(
            "group.settings.time_to_detach if member.awaits_its_containers",
            "group.settings.time_to_detach if False",
        ),
    ),
    guard("B15-node", "healing/survivor_on_a_dead_node", judge("other.node_down")),
    guard("B15-volume", "healing/survivor_without_a_volume", judge("group.volume_lost(other)")),
    guard("B15-claim", "healing/survivor_with_a_lost_claim", judge('group.disk(other).state == "lost"')),
    guard(
        "B16-leaving",
        "changes/leaving_member_is_removed_with_its_claim_kept",
        judge("not group.is_leaving(member)", "True"),
    ),
    guard(
        "B16-others-ready",
        "changes/leaving_member_waits_while_another_is_down",
        judge("spared := _several_down(group, member) or _no_real_survivor(group, member)", "spared := None"),
    ),
    guard("H5-growth-observed", "changes/growth_waits_for_the_statefulset", scaling("not workload.observed")),
    guard("H5-growth-decided", "changes/growth_waits_for_the_scheduler", scaling("not member.decided")),
    guard(
        "H6-margin",
        "healing/stuck_pod_is_force_deleted",
        force_delete(" + group.settings.force_delete_margin", ""),
    ),
]

_HOLDS_AND_CLOCKS = [
    guard("pause", "holds/pause_stops_all_healing", lifecycle("paused(view)", "None")),
    guard("B2-futile", "holds/oversized_request_costs_no_disk", judge("not sample.reading.fits:", "False:")),
    guard(
        "B2-unknown-holds",
        "holds/unknown_verdict_holds_and_says_what_it_lacks",
        judge("sample is None or sample.reading.fits is None", "sample is None"),
        judge("not sample.reading.fits:", "sample.reading.fits is False:"),
    ),
    guard(
        "B2-disk-is-in-the-way",
        "holds/member_that_fits_as_it_is_keeps_its_disk",
        judge("sample.reading.fits_as_it_is"),
    ),
    guard(
        "B2-scheduler-has-looked",
        "excuses/scheduler_is_not_running",
        _not_asked("_not_yet_scheduled(member)"),
    ),
    guard("B2-no-autoscaler", "holds/new_node_counts_under_an_autoscaler", fresh_disk("autoscaled and ", "")),
    guard(
        "B2-new-node-for-the-old-disk",
        "holds/new_node_would_take_the_old_disk",
        fresh_disk(" and not fits_a_new_node(again, old)", ""),
    ),
    guard("B9-hold", "holds/hold_is_removed", _not_asked("_held(group, member, now)")),
    guard(
        "B9-unreadable-hold",
        "holds/unreadable_hold",
        judge("(until := parse_rfc3339(text)) is None", "(until := parse_rfc3339(text) or now) is None"),
    ),
    guard("B10-new-delay", "excuses/secret_wait_ends", judge("latest(excused_until, ", "latest(")),
    guard(
        "B10-late-attachment",
        "excuses/disk_that_arrives_after_the_hold",
        notices('claim.endswith(f"-{member}")'),
    ),
    guard(
        "B10-blocked",
        "excuses/service_account_returns",
        fleet("(*excused, *step.verdicts)", "step.verdicts"),
    ),
    guard(
        "B10-excuse-in-the-status",
        "excuses/excuse_ends_while_no_one_leads",
        notices("before.healing != after.healing"),
    ),
    guard(
        "B10-promised-deadline",
        "excuses/promised_deadline_outlives_the_log",
        judge("if group.published and group.published.due_at and", "if False and"),
    ),
    guard(
        "B10-after-a-hold-runs-out",
        "holds/hold_runs_out_unseen",
        judge("hold_ended, down_since)", "down_since)"),
    ),
    guard(
        "B17-notice",
        "notice/outage_found_late_is_announced_first",
        judge("noticed + min(group.settings.survivor_window, group.settings.replacement_delay)", "noticed"),
    ),
    guard(
        "B17-notice-is-public",
        "notice/unwritten_announcement_is_none",
        judge("not (group.has_announced(member) or group.settings.dry_run)"),
    ),
    guard("B17-view-is-current", "notice/kubelets_get_a_minute", judge("not group.sight.current")),
    guard(
        "B17-minute-to-report", "notice/kubelets_get_a_minute", judge(" + group.settings.time_to_report", "")
    ),
    guard(
        "B17-only-watched-time",
        "notice/clock_that_is_ahead_adds_nothing",
        notices("notice.since = now - timedelta(seconds=notice.seconds_before_blindness)", "pass"),
    ),
    guard(
        "B17-open-action-is-dated",
        "notice/open_action_hides_no_blind_spell",
        controller("self._now = self.engine.state.at or now", "pass"),
    ),
    guard(
        "B17-this-outage",
        "notice/new_outage_behind_a_blind_spell",
        notices("notice.member == member:", "False:"),
    ),
    guard("B3-stamp-too-early", "clocks/node_clock_is_behind", clocks("floor - stamp > TOLERATED_SKEW")),
    guard("B3-stamp-too-late", "clocks/node_clock_is_ahead", clocks("stamp - entry.at > TOLERATED_SKEW")),
    guard("B3-own-clock", "clocks/own_clock_steps_forward", state("self.clocks.restart(entry)", "pass")),
    guard(
        "B3-clock-between-runs",
        "clocks/own_clock_is_put_forward_while_stopped",
        clocks("since.time and since.stamp and since.time < since.stamp"),
    ),
]

_HANDOFF = [
    guard(
        "handoff-finalizer",
        "handoff/no_successor_mounts_the_doomed_disk",
        handoff(", marks.finalizer]", "]"),
        handoff("marks.finalizer in pod.metadata.finalizers and ", ""),
    ),
    guard(
        "handoff-marks-are-ours",
        "handoff/marks_name_another_fleet",
        handoff("label == marked.owner_uid == owner_uid", "True"),
    ),
    guard("handoff-pod-is-ours", "handoff/pod_relabelled_midway", handoff("not group.owns(pod)")),
    guard(
        "handoff-pod-is-deleted", "handoff/committed_mark_on_a_live_pod", handoff("not pod.metadata.deleting")
    ),
    guard(
        "handoff-acknowledgement",
        "handoff/someone_else_deletes_the_pod",
        handoff("not group.account.acknowledged(writes.delete(pod))"),
    ),
    guard(
        "handoff-claim-version",
        "handoff/claim_edited_midway",
        _ANY_CLAIM_VERSION,
    ),
    guard(
        "handoff-claim-uid",
        "handoff/labelled_successor_claim_is_kept",
        handoff(" and disk.claim.metadata.uid in marked.versions", ""),
        _ANY_CLAIM_VERSION,  # Which would otherwise stand in for it.
    ),
    guard(
        "handoff-pause", "handoff/paused_midway", lifecycle("view.ending or view.fleet.paused", "view.ending")
    ),
    guard("handoff-fleet-deleted", "handoff/crd_deleted_midway", lifecycle("view.ending or ", "")),
    guard(
        "handoff-workload-deleted",
        "handoff/workload_deleted_midway",
        lifecycle(" or view.workload is None", ""),
    ),
    guard(
        "B12-others-ready",
        "handoff/resumed_with_another_member_down",
        judge(
            "        or _several_down(group, member)\n"
            "        or (None if lost else _futile(group, member, now))\n",
            "",
        ),
        _DOWN_SURVIVOR_COUNTS,
    ),
    guard(
        "B12-real-survivors",
        "handoff/survivor_loses_its_node_midway",
        judge("        or _no_real_survivor(group, member)\n    )", "    )"),
    ),
    guard(
        "B12-still-helps",
        "handoff/zone_goes_midway",
        judge("or (None if lost else _futile(group, member, now))", ""),
    ),
    guard(
        "B12-not-leaving",
        "handoff/scale_in_asked_for_midway",
        judge("if group.is_leaving(member):", "if False:"),
    ),
    guard(
        "B12-others-decided",
        "handoff/another_member_is_undecided_midway",
        judge("        return _undecided(group, member)", "        return None"),
    ),
    guard(
        "B12-volume-still-lost",
        "handoff/missing_volume_returns",
        judge("lost and not group.volume_lost(member)"),
    ),
    guard(
        "B12-still-not-held",
        "handoff/held_claim_is_kept_by_a_resumed_handoff",
        judge("if _held(group, member, now):", "if False:"),
    ),
    guard(
        "B12-only-disk",
        "handoff/last_disk_midway",
        judge("spared = (\n        _only_disk(group, member)", "spared = (\n        None"),
    ),
]

_OWNERSHIP_AND_REMOVAL = [
    guard(
        "C6-claim-label", "healing/unlabelled_claim_is_never_deleted", group(" and self.owns(disk.claim)", "")
    ),
    guard("C6-pod-label", "healing/relabelled_pod_is_left_alone", group(" and self.owns(pod)", "")),
    guard(
        "C6-pod-label-for-H6",
        "healing/relabelled_pod_is_left_alone",
        force_delete(" and group.owns(pod)", ""),
    ),
    guard(
        "C6-label",
        "deletion/foreign_objects_survive",
        view("obj.metadata.fleet_uid == fleet_uid", "True"),
    ),
    guard(
        "C6-owner-references",
        "deletion/service_with_an_owner_survives",
        view(" and not obj.metadata.owner_references", ""),
    ),
    guard(
        "C6-foreign-claim",
        "changes/foreign_claim_blocks_growth",
        foreign_objects("claim.metadata.fleet_uid != view.uid"),
    ),
    guard(
        "C5-foreign-workload",
        "deletion/foreign_workload_blocks_deletion",
        deletion("not owns(view.uid, workload)"),
    ),
    guard(
        "B6-foreign-service",
        "deletion/foreign_objects_survive",
        deletion(" and manages(view.uid, known.object)", ""),
    ),
    guard(
        "C5-denied-keeps-finalizer",
        "deletion/denied_delete_keeps_the_finalizer",
        deletion("bool(namespace and namespace.metadata.deleting) and ", ""),
    ),
    guard(
        "C5-no-disk-under-a-pod",
        "deletion/orphaned_pods_keep_their_disks",
        deletion("_left_behind(view, now) or ", ""),
    ),
    guard(
        "C5-pods-go-first",
        "deletion/silent_node_does_not_hold_deletion",
        deletion("foreground=True", "foreground=False"),
    ),
    guard(
        "C5-finalizer-removed-by-hand",
        "deletion/finalizer_removed_by_hand_keeps_everything",
        deletion("names.FLEET_FINALIZER not in view.fleet.metadata.finalizers"),
    ),
    guard(
        "B18-orphan",
        "deletion/orphaned_fleet_keeps_its_workload_and_disks",
        deletion('view.deletion == "orphaning"'),
    ),
    guard(
        "B18-watch-first",
        "deletion/orphaning_hidden_by_a_lagging_watch",
        deletion('view.deletion == "awaited"'),
    ),
    guard(
        "B19-keep",
        "deletion/missed_orphaning_keeps_the_volumes",
        deletion('view.deletion == "missed"'),
    ),
    guard(
        "B19-volume-is-read",
        "deletion/missed_deletion_waits_for_the_right_to_keep",
        deletion(" for disk in disks if disk.volume_name]", " for disk in ()]"),
    ),
    guard(
        "B19-keep-before-the-pods-go",
        "deletion/missed_deletion_with_claims_already_going",
        deletion("_keeping_first(view, step, now)", "step"),
    ),
    guard(
        "B13-crd",
        "deletion/crd_deletion_spares_everything",
        deletion("crd_being_deleted(view)"),
    ),
    guard(
        "B13-crd-is-read",
        "deletion/crd_deletion_hidden_by_a_lagging_watch",
        deletion("(CRD, *support_refs(view))", "(*support_refs(view))"),
    ),
    guard(
        "C2-rolled-out", "changes/scale_in_removes_one_member_at_a_time", scaling("not workload.rolled_out")
    ),
    guard(
        "C2-nobody-down",
        "changes/scale_in_does_not_trust_a_lagging_status",
        scaling("view.group and view.group.down"),
    ),
    guard(
        "C3-claims-retained",
        "changes/scale_in_never_runs_while_claims_would_be_deleted",
        scaling('.get("whenScaled") == "Delete"', " is None"),
    ),
    guard(
        "C3-kept-disks-first-at-creation",
        "changes/recreated_workload_reattaches_kept_disks_first",
        provisioning("kept[-1] + 1 if kept else spec.replicas", "spec.replicas"),
    ),
    guard(
        "C3-kept-disks-first",
        "changes/growth_reattaches_kept_disks_first",
        scaling("kept(ordinal) == kept(first)", "True"),
    ),
]

_OLD_NEWS = [
    guard(
        "re-read",
        "engine/recovery_hidden_by_a_lagging_watch",
        decide("not step.needs_confirmation", "True"),
        _NO_AGE_LIMIT,
    ),
    guard(
        "re-read-age-when-decided",
        "engine/re_read_goes_stale_before_the_decision",
        decide("now - confirmation.began <= FRESH_FOR", "True"),
    ),
    guard("re-read-age-when-sent", "engine/stale_re_read_justifies_nothing", _NO_AGE_LIMIT),
    guard(
        "delete-version",
        "handoff/pod_recovers_before_its_delete",
        requests('{"preconditions": guards}', '{"preconditions": {"uid": action.uid}}'),
    ),
    guard(
        "delete-uid",
        _WRONG_UID,
        requests('{"preconditions": guards}', '{"preconditions": {"resourceVersion": resource_version}}'),
    ),
    guard(
        "patch-version",
        "handoff/pod_recovers_before_the_mark",
        requests("| guards}", '| {"uid": action.uid}}'),
    ),
    guard("patch-uid", _WRONG_UID, requests("| guards}", '| {"resourceVersion": resource_version}}')),
    guard(
        "stop-at-a-failure",
        "test tests/scenarios/test_scenarios.py::test_scenario[handoff/claim_delete_is_denied]",
        executor('result.outcome != "done" and not isinstance(action, Announce)'),
    ),
    guard(
        "lease-check",
        "handoff/lease_lost_midway",
        executor("self._leading = leading", "self._leading = lambda: True"),
    ),
    guard(
        "lease-expiry",
        "sweep H1, freeze before #5 commit pod/ledger-1",
        lease(
            "self._clock.monotonic() < self._acting_until else None",
            "self._acting_until > float('-inf') else None",
        ),
    ),
    guard(
        "one-controller",
        "test tests/lab/test_rivals.py::test_the_first_leads_until_it_has_been_gone_for_thirty_seconds",
        rivals("not kept_apart_by_leases and asked < held.since + QUIET_SECONDS"),
    ),
    guard(
        "look-after-taking-the-lease",
        "test tests/lab/test_rivals.py::test_of_two_that_start_in_the_same_instant_only_one_leads",
        election("obstacle = self._look_for_rivals(consistent=True)", 'obstacle = ""'),
    ),
    guard(
        "give-way-to-a-rival",
        "test tests/lab/test_rivals.py::test_a_leader_gives_way_to_a_controller_that_does_not_look",
        election('return ""\n        self._stop_acting()', 'return ""'),
    ),
    guard(
        "check-at-the-socket",
        "test tests/eventlog/capture/test_client.py::test_a_delete_is_judged_after_its_last_wait",
        transport("current_terms().last_check()", "pass"),
    ),
    guard(
        "re-read-of-this-term",
        f"{_EXECUTOR}test_a_confirm_that_outlives_its_term_confirms_nothing",
        executor("not self._leading():  # Or", "False:  # Or"),
    ),
    guard(
        "sent-once",
        f"{_EXECUTOR}test_a_delete_whose_reply_is_lost_is_sent_once_and_looked_up",
        transport("settings.retries = False", "settings.retries = 3"),
    ),
    guard(
        "no-write-retried-when-busy",
        "test tests/eventlog/capture/test_client.py::test_only_a_read_is_sent_again_to_a_busy_server",
        client('patient = method == "GET" and ', "patient = "),
    ),
    guard(
        "first-kubeconfig-wins",
        "test tests/lab/test_beside_kubectl.py::test_files_and_flags",
        kubeconfig('current or config.get("current-context")', 'config.get("current-context") or current'),
    ),
    guard(
        "no-fallback-to-the-pods-cluster",
        "test tests/eventlog/capture/test_kubeconfig.py::test_a_mistake_never_falls_back_to_another_cluster",
        kubeconfig(" and not (choice.kubeconfig or name)", ""),
    ),
    guard(
        "lists-first",
        "engine/nothing_is_decided_before_claims_are_listed",
        engine(" and not self.unlisted", ""),
    ),
    guard(
        "durable-before-sent",
        "test tests/scenarios/test_unlogged.py::test_the_cluster_is_untouched_while_the_log_is_full",
        controller("self._stall(error, decisions)\n            return []", "return decisions"),
    ),
    guard(
        "late-event",
        f"{_PROJECTIONS}test_a_late_event_does_not_move_an_object_back",
        state("version(observed.object.metadata.resource_version) <= self.cluster.latest(ref)[0]"),
    ),
    guard(
        "late-delete",
        f"{_PROJECTIONS}test_a_late_delete_does_not_remove_the_successor",
        state("version(record.resource_version) < self.cluster.latest(record.ref)[0]"),
    ),
    guard(
        "overtaken-read",
        f"{_PROJECTIONS}test_a_read_that_the_watch_overtook_is_dropped",
        news("position > after and latest_version > version(resource_version)"),
    ),
]

masker = partial(Edit, "reconciler/subjects/celld/masking/masker.py")
_ENV = "test tests/reconciler/celld/test_masked_env.py::"
_SAME_BYTES = f"{_ENV}test_the_cluster_gets_the_same_bytes_as_without_masking"
_UNREAD = f"{_ENV}test_a_write_whose_value_this_run_has_not_read_is_not_sent"
_OLDER = "test tests/reconciler/celld/test_masked_older_runs.py::"

_SECRETS = [
    guard(
        "values-masked",
        _SAME_BYTES,
        controller("map(self.masker.sighting, sightings)", "sightings"),
        executor("self._masker.restored(action)", "action"),
    ),
    guard("values-put-back", _SAME_BYTES, executor("self._masker.restored(action)", "action")),
    guard(
        "no-placeholder-sent",
        _UNREAD,
        Edit("reconciler/subjects/celld/masking/placeholders.py", "raise UnknownValue(name)", "return value"),
    ),
    guard(
        "no-translated-hash-sent",
        _UNREAD,
        Edit(
            "reconciler/subjects/celld/masking/reservations.py",
            """raise UnknownValue("the reservation's specHash")""",
            "return reserved",
        ),
    ),
    guard(
        "lookalike-is-a-value",
        _SAME_BYTES,
        Edit("reconciler/subjects/celld/masking/placeholders.py", "self._run == OLDER_RUNS and ", ""),
    ),
    guard(
        "reservation-before-its-fleet",
        _SAME_BYTES,
        masker("self.reservations.learn(key, spec)", "self.reservations.learn(key, spec) and False"),
    ),
    guard(
        "own-status-kept",
        f"{_ENV}test_a_value_that_is_a_word_of_our_own_status_causes_no_more_writes",
        masker("own.append(message)", "pass"),
    ),
    guard(
        "older-values-not-carried-on",
        f"{_OLDER}test_a_run_that_continues_it_carries_no_value_on",
        controller("OlderRuns().mask_state(state)"),
    ),
    guard(
        "older-values-not-shared",
        f"{_OLDER}test_an_export_has_no_value_and_replays_as_its_source_does",
        Edit("cli/options/files.py", "to_share or source.dump is None"),
    ),
    guard(
        "credentials-masked",
        "test tests/eventlog/objects/test_masked_messages.py::test_a_secret_goes_and_the_cause_stays",
        Edit("eventlog/objects/masking.py", "pattern.sub(_withhold, message)", "message"),
    ),
    guard(
        "log-made-private",
        f"{_OLDER}test_files_that_others_could_read_become_private_when_the_log_is_opened_for_writing",
        Edit("eventlog/files/store.py", "log_files.keep_private(self.path)", "pass"),
    ),
]

_KEPT_DISKS = [
    guard(
        "K1-retain",
        "kept/replaced_disk_is_kept_and_then_released",
        keeping('Policy="Retain"', 'Policy="Delete"'),
        keeping('noted and volume.spec.persistent_volume_reclaim_policy == "Retain"', "noted"),
    ),
    guard(
        "K1-claim-deleted-by-hand",
        "kept/claim_deleted_by_hand_is_kept_too",
        Edit("reconciler/healing/heal.py", "all(map(keeping.is_kept, disks))", "True"),
    ),
    guard("K1-still-kept", "kept/policy_is_changed_back_midway", handoff("not keeping.is_kept(disk)")),
    guard("K1-its-time", "kept/replaced_disk_is_kept_and_then_released", kept_disk("now < note.keep_until")),
    guard(
        "K1-member-is-ready",
        "kept/release_waits_for_the_member",
        kept_disk(" or self._still_needed(disk)", ""),
    ),
    guard("K1-not-in-use", "kept/disk_is_offered_under_another_name", kept_disk("_not_free(disk) or ", "")),
    guard(
        "K1-pod-is-read",
        "kept/release_is_not_decided_on_a_stale_view",
        keeping(", claim, disk.pod\n", ", claim\n"),
    ),
    guard("K1-was-retain", "kept/volume_that_was_retain_stays", keeping('note.policy == "Delete"', "True")),
    guard(
        "K1-fence",
        "kept/abandoned_handoff_puts_the_policy_back",
        keeping("claim.metadata.resource_version == note.claim_version"),
    ),
    guard("K1-deadline", "kept/interrupted_restore_is_undone", keeping("patient and now < note.deadline")),
    guard(
        "K1-claim-is-read",
        "kept/policy_stays_if_the_claim_was_deleted_unseen",
        keeping("= disk.volume.ref, claim, ", "= disk.volume.ref, "),
    ),
    guard(
        "K2-cannot-be-kept",
        "kept/volume_that_is_being_deleted_holds_the_replacement",
        judge("disk.own_volume and disk.own_volume.metadata.deleting"),
    ),
    guard(
        "K2-unseen",
        "kept/volumes_that_cannot_be_listed_hold_the_replacement",
        judge("disk.volume_out_of_view and not group.account.found_missing(disk.volume_name)"),
    ),
    guard(
        "K3-would-be-taken",
        "kept/volume_that_is_too_small_is_refused",
        judge("mismatch := old.mismatch(wanted)", "mismatch := None"),
    ),
    guard(
        "K3-together", "kept/restore_needs_every_volume", judge("old.note.volumes != len(request.volumes)")
    ),
    guard(
        "K3-mixed-disks",
        "kept/restore_beside_a_newer_volume_needs_force",
        judge("old.note.volumes >= len(member.disks)", "True"),
    ),
    guard(
        "K3-would-fit",
        "kept/old_disk_that_no_node_can_use_is_refused",
        judge("if not sample.reading.fits:", "if not sample.reading.fits and not group.wanted_back:"),
    ),
    guard(
        "K3-unbound-claim",
        "kept/unbound_fresh_claim_takes_the_old_volume",
        asked("        if binding:\n", "        if False:\n"),
    ),
]

_STATEFULSETS = [
    guard(
        "S1-flag",
        "statefulsets/both_keys_are_needed",
        statefulset(" and settings.heal_statefulsets", ""),
        statefulset("opted_in and not settings.heal_statefulsets"),
    ),
    guard(
        "S1-another-controller",
        "statefulsets/another_controllers_work_is_left_alone",
        statefulset("opted_in and not settings.heal_statefulsets", "False"),
    ),
    guard(
        "S1-annotation",
        "statefulsets/consent_is_taken_back",
        statefulset('workload.metadata.annotations.heal == "auto"', "True"),
    ),
    guard(
        "S1-stranded",
        "statefulsets/member_that_is_only_down_keeps_its_disk",
        judge("    if member.schedule.node:\n", "    if False:\n"),
    ),
    guard(
        "S1-claims-together",
        "statefulsets/claims_go_together_after_an_interruption",
        handoff("for disk in left if disk.claim]", "for disk in left if False]"),
    ),
    guard(
        "S2-lasting",
        "statefulsets/cordon_is_no_reason",
        judge("sample.reading.passing and not group.settings.request"),
    ),
    guard("S3-many", "statefulsets/many_stranded_together_wait", judge("len(times) < _MANY", "True")),
    guard(
        "S4-one-at-a-time",
        "statefulsets/one_is_healed_at_a_time",
        judge("other := group.elsewhere.handoff", "other := None"),
    ),
    guard(
        "S5-gates",
        "statefulsets/gates_can_be_waived",
        judge("gates and not request.force"),
        judge("() if request.force else _gates(group, member, now)", "()"),
    ),
    guard(
        "S5-cause-is-not-waived",
        "statefulsets/fresh_disk_must_help",
        judge("if never_waived:", "if never_waived and not request.force:"),
    ),
    guard(
        "S5-not-twice",
        "statefulsets/heal_is_not_repeated_on_a_starting_member",
        judge("since and now < since + group.settings.replacement_delay"),
    ),
    guard(
        "S5-marks-are-left-alone",
        "statefulsets/controller_leaves_a_running_heal_alone",
        handoff("now < grounds.deadline"),
    ),
    guard(
        "S6-in-order",
        "statefulsets/earlier_member_is_never_waived",
        judge('group.workload.spec.pod_management_policy != "OrderedReady"', "True"),
    ),
]

_EXTRAS = [
    guard(
        "C11-template-held",
        "extras/takeover_holds_another_template",
        takeover("_edited(view, fields)", "True"),
    ),
    guard(
        "C11-scaling-is-no-edit",
        "extras/takeover_holds_another_template",
        takeover("not routine or ", "True or "),
    ),
    guard(
        "B4-gates-while-blocked",
        "extras/refusal_harms_nothing",
        lifecycle("(stuck, _gates(view, view.workload, now))", "(stuck,)"),
    ),
    guard(
        "B4-pause-is-no-refusal",
        "extras/refusal_harms_nothing",
        lifecycle("view.fleet.paused or not ", "not "),
    ),
    guard("C12-owner", "extras/foreign_route_is_left_alone", owned("live if owned and ", "live if ")),
    guard(
        "C12-label",
        "extras/foreign_route_is_left_alone",
        owned("live.metadata.fleet_uid == view.uid", "True"),
    ),
    guard(
        "C12-orphan-keeps-its-route",
        "extras/route_of_a_deleted_fleet",
        routing('view.deletion in ("orphaning", "awaited") or ', ""),
    ),
    guard(
        "C12-old-route-stays",
        "extras/routing_errors_block_nothing",
        routing("lacking := owned_objects.unreadable(view, kind)", "lacking := None"),
    ),
    guard(
        "C12-plain-text-while-mixed",
        "extras/mesh_is_joined_and_left",
        view("any(has != wanted for has in proxies)"),
    ),
    guard(
        "C12-roll-waits-for-plain-text",
        "extras/mesh_roll_waits_for_plain_text",
        lifecycle("roll_must_wait(view, mesh)"),
    ),
    guard("B8-seed-is-not-rendered", "extras/unfinished_seed", lifecycle("seed(view),", "")),
    guard(
        "B8-seed-is-not-deleted",
        "extras/unfinished_seed",
        deletion('view.unseeded and view.seed_gate != "canceled"'),
    ),
    guard("B8-pool", "extras/preview_needs_its_pool", lifecycle("preview_pool(view, spec),", "")),
    guard(
        "full-stop-target",
        "capacity/full_stop_returns_in_several_runs",
        Edit("reconciler/subjects/celld/capacity/plan.py", "view.applied == 0 or ", ""),
    ),
]

GUARDS = {
    each.name: each
    for each in (
        *_WHO_IS_REPLACED,
        *_HOLDS_AND_CLOCKS,
        *_HANDOFF,
        *_OWNERSHIP_AND_REMOVAL,
        *_OLD_NEWS,
        *_SECRETS,
        *_KEPT_DISKS,
        *_STATEFULSETS,
        *_EXTRAS,
    )
}
