"""What `heal` and `disks` share: print the plan, and with --apply carry it out and say how it went."""

import shlex
import sys
from collections.abc import Callable
from datetime import timedelta
from functools import wraps
from pathlib import Path
from typing import Any, NoReturn

import click
from msgspec import Struct

from fleetlog.cli.moment import Moment, Where, load_moment
from fleetlog.cli.options.cluster import kubectl_flags, optional_namespace
from fleetlog.cli.options.durations import duration_at_least
from fleetlog.cli.options.service import on_first_signal
from fleetlog.cli.output import print_line, print_section, print_wrapped
from fleetlog.cli.text import one_line, tell
from fleetlog.eventlog.errors import FleetlogError
from fleetlog.eventlog.files.destinations import appending
from fleetlog.eventlog.objects import Node, Pod
from fleetlog.eventlog.records import Acted, Decided, subject_ref
from fleetlog.eventlog.records.actions import Action, Announce, Create, Delete, Patch
from fleetlog.projections.cluster import has_own_mark
from fleetlog.projections.counts import length
from fleetlog.projections.kept import KeptDisk, Stage, kept_disks
from fleetlog.projections.state import State
from fleetlog.projections.times import rfc3339
from fleetlog.reconciler.engine.subjects import watched_kinds
from fleetlog.reconciler.live.clock import SYSTEM_CLOCK
from fleetlog.reconciler.live.command import Run, dry_run, may_watch_everywhere, missing_rights, waiting_for
from fleetlog.reconciler.rules.rulebook import BY_NAME, GATES, RESTORE_GATES, Rule
from fleetlog.reconciler.rules.settings import Request, Settings

_KINDS = [kind.name for kind in watched_kinds(Settings(fleets=False))]
_FIRST_STEPS = ("replace", "reserve-disk", "offer-disk", "release-disk")
_ENDINGS = {
    "refused": "Refused: {why}",
    "write-refused": "Stopped. {why}",
    "failed": "Stopped. {why}",
    "called-off": "Stopped, as the handoff was called off twice, the last time because {why}",
    "timeout": "Not finished after {limit}: {why}",
    "interrupted": "Interrupted",
}
_VOLUME_PATCHES = {
    "unkeep-disk": "Volume {} is in use, and has its own reclaim policy again.",
    "unreserve-disk": "Volume {} is no longer reserved, and stays kept.",
    "forget-disk": "Volume {} is no longer kept, as another claim has taken it.",
    "release-disk": "Released volume {}.",
}

force_option = click.option("--force", is_flag=True, help="Waive the gates. The disk is kept all the same.")


class Applying(Struct, frozen=True):
    apply: bool
    log: str | None
    timeout: timedelta
    unsafe_time_scale: int


def applying_options(timeout: str) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Adds -n, and the options that are passed on as one argument, `applying`."""

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        @click.option("--apply", is_flag=True, help="Carry the plan out. Without it, nothing is changed.")
        @click.option(
            "--log",
            metavar="FILE",
            help="Where to record the run. A file that exists is continued. By default a new one, here.",
        )
        @click.option(
            "--timeout",
            metavar="DURATION",
            default=timeout,
            show_default=True,
            type=duration_at_least("1s"),
            help="Stop waiting after this long.",
        )
        @click.option("--unsafe-time-scale", default=1, type=click.IntRange(1, 1000), hidden=True)
        @click.option("-n", "--namespace", metavar="NAME", callback=optional_namespace, help="The namespace.")
        @wraps(command)
        def gathered(**given: Any) -> None:
            applying = Applying(**{field: given.pop(field) for field in Applying.__struct_fields__})
            command(applying=applying, **given)

        return gathered

    return decorate


def command_line(where: Where, *words: str) -> str:
    """To paste. It reaches the same cluster as the same user."""
    as_flag = "as-user" if words[:2] == ("disks", "restore") else "as"
    return shlex.join(["fleetlog", *words, *kubectl_flags(where.cluster, as_flag)])


def print_field(label: str, text: str, *commands: str) -> None:
    """A command has a line to itself and is never wrapped."""
    print_wrapped(text, f"  {label and label + ':':10}")
    for command in commands:
        print_line(f"{'':14}{command}")


def described(disk: KeptDisk) -> str:
    return (
        f"Volume {disk.name} ({', '.join(filter(None, (disk.size, disk.zone)))}) of claim {disk.note.claim}"
    )


def refuse(reason: str, advice: str = "", *commands: str) -> NoReturn:
    print_wrapped(_ended(f"Refused: {reason}"), bold=True)
    if advice:
        print_field("Next", advice, *commands)
    print_line("Nothing was changed.")
    sys.exit(1)


def dead_node_advice(state: State, where: Where, namespace: str, member: str) -> tuple[str, ...]:
    """Words and a command, if the member's Pod is on a node that is down."""
    pod = state.cluster.get(Pod, namespace, member)
    node = state.cluster.get(Node, "", pod.spec.node_name) if pod else None
    if node is None or not node.down:
        return ()
    name, taint = node.metadata.name, "node.kubernetes.io/out-of-service=nodeshutdown:NoExecute"
    return (
        f"Node {name} is down, so Kubernetes cannot tell that {member} has stopped. First make sure that the "
        "machine is off: if it still runs, two Pods could write to one disk. Then give it the out-of-service "
        "taint, and Kubernetes removes the Pod and detaches its disk:",
        shlex.join(["kubectl", *kubectl_flags(where.cluster), "taint", "node", name, taint]),
    )


class LiveView:
    """The cluster as the run will see it. Whether a Pod fits depends on the Pods of every namespace."""

    def __init__(self, where: Where, *, places_a_pod: bool) -> None:
        moment = load_moment(where, _KINDS, cluster_wide=places_a_pod)
        assert moment.api and moment.namespace
        self.where, self.api, self.namespace = where, moment.api, moment.namespace
        self.everywhere = places_a_pod and may_watch_everywhere(self.api)
        if places_a_pod and not self.everywhere:
            moment = load_moment(where, _KINDS, cluster_wide=False)
            tell(
                f"Warning: you may watch only namespace {self.namespace}. That hides the room that other "
                "namespaces' Pods take, so a node that seems to fit may be full."
            )
        self.moment: Moment = moment
        self.state, self.cluster = moment.state, moment.state.cluster
        if needed := [it for it in moment.forbidden if it in ("StatefulSet", "Pod", "PersistentVolumeClaim")]:
            raise FleetlogError(
                f"Listing {', '.join(needed)} objects is forbidden {moment.scope}.",
                "Choose another namespace with -n, or ask for the right to list and watch them.",
            )
        if places_a_pod and "Node" in moment.forbidden:  # A verdict names any other kind that it lacks.
            tell("Warning: you may not list nodes, so a member on a dead node may pass for Ready.")


class RequestPlan:
    """A dry run of a request, and the way to the real one. `words` are the command that made it."""

    def __init__(self, view: LiveView, request: Request, applying: Applying, *words: str) -> None:
        self._view, self._request, self._applying = view, request, applying
        self._words = (*words, *(["--force"] if request.force else []))
        self.settings = Settings(fleets=False, request=request, unsafe_time_scale=applying.unsafe_time_scale)
        self.decided = dry_run(view.state, self.settings, view.moment.now)
        self._log = applying.log
        self._gates = RESTORE_GATES if request.verb == "restore" else GATES

    @property
    def is_possible(self) -> bool:
        """Whether it would go ahead, were the gates waived, or may do so after a wait."""
        verdicts = self.decided.verdicts
        return bool(verdicts and (self.decided.intent != "refuse" or verdicts[0].rule in self._gates))

    def print_gates(self) -> None:
        failing = {verdict.rule: verdict.because for verdict in self.decided.verdicts or ()}
        fails = "waived" if self._request.force else "FAILS"
        rows = [
            (fails, f"{gate}: {failing[rule]}") if rule in failing else ("holds", gate)
            for rule, gate in self._gates.items()
        ]
        print_section("Gates", rows)

    def command(self, *words: str) -> str:
        """It continues this run's recording, if there is one."""
        return command_line(self._view.where, *words, *([f"--log={self._log}"] if self._log else []))

    def conclude(self) -> None:
        """Exit, unless the plan was applied and has succeeded."""
        decided, view = self.decided, self._view
        print_line()
        lacking = "; ".join(missing_rights(view.api, view.cluster, self._request, view.namespace))
        if lacking and (decided.intent == "refuse" or not self._applying.apply):
            tell(f"Warning: --apply needs rights that you lack: {lacking}.")
        if decided.intent == "refuse":
            refuse(decided.message, *self._advice(decided, view.state))
        if decided.intent == "fail":
            raise FleetlogError(
                f"The rules raised an error: {decided.facts['error']}", "Report this as a bug."
            )
        if decided.intent == "done":
            print_line(_ended(decided.message))
            print_line("There is nothing to do.")
            sys.exit(0)
        if decided.intent == "wait" and decided.verdicts:
            print_wrapped(f"It is too early to tell: {decided.message}. --apply waits, and then decides.")
        elif "waiting for" in decided.facts:
            print_wrapped(f"Other work is under way. --apply begins by {waiting_for(decided)}.")
        elif decided.intent not in _FIRST_STEPS:
            print_wrapped("An earlier run has not finished. --apply finishes its work, or calls it off.")
        if not self._applying.apply:
            print_line("Nothing was changed. To go ahead:")
            print_line(f"  {self.command(*self._words, '--apply')}")
            sys.exit(0)
        if lacking:
            raise FleetlogError(
                f"You lack these rights: {lacking}.", "Nothing was changed. Ask for them, and run it again."
            )
        self._apply()

    def _apply(self) -> None:
        view, limit = self._view, self._applying.timeout
        name = self._request.member or self._request.subject.rpartition("/")[2]
        new = f"{self._request.verb}-{view.namespace}-{name[:100]}-{view.moment.now:%Y%m%dT%H%M%SZ}.jsonl.gz"
        self._log = self._log if self._log is not None else str(Path(new).absolute())
        progress = _Progress(self._request)
        with appending(self._log) as log:
            run = Run(view.api, log, self.settings, [] if view.everywhere else [view.namespace])
            on_first_signal(run.stop)
            tell(one_line(f"Applying, and recording to {self._log}. Ctrl-C stops."))
            ending, why = run.until_it_ends(limit, progress.decided, progress.acted)
        words = _ENDINGS.get(ending, "{why}").format(why=why, limit=length(limit.total_seconds()))
        print_line()
        print_wrapped(_ended(words.removesuffix(": ")), bold=True)
        print_field("Recorded", "To check every decision:", shlex.join(["fleetlog", "replay", self._log]))
        self._print_undo(run.state)
        if ending == "done":
            return
        pod = run.state.cluster.get(Pod, view.namespace, self._request.member)
        if pod and has_own_mark(pod):
            print_field(
                "Pod", f"{self._request.member} is held in the handoff, and cannot start until that ends."
            )
        last = run.state.ledger[self._request.subject].decided
        if last and (advice := self._advice(last, run.state)):
            print_field("Next", *advice)
        if last and last.intent == "await-member":
            why_pending = command_line(view.where, "why", f"{view.namespace}/{self._request.member}")
            print_field(
                "Next", "The disks are changed, and only the Pod has yet to start. Ask why:", why_pending
            )
        elif ending != "refused":
            print_field("Next", "Run it again to go on from here:", self.command(*self._words, "--apply"))
        sys.exit(1)

    def _print_undo(self, state: State) -> None:
        request = self._request
        kept = kept_disks(state.cluster, subject_ref(request.subject))
        mine = [it for it in kept if it.stage is Stage.KEPT and it.note.claim_uid in request.claims]
        for disk in mine:
            print_field("Kept", f"{described(disk)}, until {rfc3339(disk.note.keep_until)}.")
        if mine:
            print_field("Undo", "To go back:", self.command("disks", "restore", mine[0].name, "--apply"))

    def _advice(self, decided: Decided, state: State) -> tuple[str, ...]:
        view = self._view
        if dead := dead_node_advice(state, view.where, view.namespace, self._request.member):
            return dead
        if decided.intent != "refuse" or not decided.verdicts:
            return ()
        rule = BY_NAME[decided.verdicts[0].rule]
        if rule in GATES:
            return ("Wait until every gate holds. If you accept the risk, --force waives them.",)
        if rule is Rule.CANNOT_BE_KEPT:  # Its own advice is for the controller.
            return ("A disk that cannot be kept is never replaced, not even with --force.",)
        return (view.where.in_prose(rule.next_step),) if rule.next_step else ()


class _Progress:
    def __init__(self, request: Request) -> None:
        self._releasing = request.verb == "release"
        self._began = SYSTEM_CLOCK.monotonic()
        self._last = ""

    def decided(self, decided: Decided) -> None:
        if self._releasing and decided.intent == "wait" and decided.message:  # Too early to blame anything.
            self._say("Waiting for its driver to delete it.")
        elif decided.intent in ("wait", "await-member", "back-off") and not decided.reason:
            self._say(waiting_for(decided))

    def acted(self, decided: Decided, action: Action, acted: Acted) -> None:
        if acted.outcome == "done":
            self._say(_what_was_done(decided, action))
        elif isinstance(action, Announce):
            self._say(f"Warning: the Event {action.reason} was not recorded: {acted.detail}")
        elif acted.outcome == "unknown":
            self._say(f"No answer about {action.target}: {acted.detail}")

    def _say(self, line: str) -> None:
        if line and line != self._last:
            self._last = line
            tell(f"{SYSTEM_CLOCK.monotonic() - self._began:5.0f}s  {one_line(_ended(line))}")


def _what_was_done(decided: Decided, action: Action) -> str:
    kind, name = action.target.kind, action.target.name
    if isinstance(action, Create | Delete):
        noun = "Pod" if kind == "Pod" else "claim"
        return f"{'Created' if isinstance(action, Create) else 'Deleted'} {noun} {name}."
    if decided.intent == "abandon":
        return f"Called the handoff off, as {decided.facts['abandoned because']}."
    if not isinstance(action, Patch) or kind != "PersistentVolume":
        return ""
    if decided.intent in _VOLUME_PATCHES:
        return _VOLUME_PATCHES[decided.intent].format(name)
    claim = action.patch["spec"].get("claimRef")
    return f"Reserved volume {name} for claim {claim['name']}." if claim else f"Kept volume {name}."


def _ended(text: str) -> str:
    """With no capital, as it may begin with a name."""
    return f"{text.removesuffix('.')}."
