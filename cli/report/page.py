"""What a report says, and its two forms. Every value is escaped on its way in, so cluster text stays text."""

import base64
import hashlib
import re
from datetime import datetime
from importlib.resources import files
from pathlib import PurePath

from jinja2 import Environment, StrictUndefined
from markupsafe import Markup
from msgspec import Struct

from fleetlog.cli.text import one_line
from fleetlog.cli.timeline import words
from fleetlog.cli.timeline.story import Story, story_of
from fleetlog.cli.timeline.view import View, listed_rows, load_chart, windowed
from fleetlog.cli.timeline.words import Row
from fleetlog.cli.wording import decisions, summaries
from fleetlog.cli.wording.kept import KeptReport, kept_reports
from fleetlog.eventlog.errors import FleetlogError
from fleetlog.eventlog.files.sources import Source, names_a_cluster
from fleetlog.eventlog.records import Observed
from fleetlog.eventlog.records.actions import Action, Patch
from fleetlog.projections.counts import counted
from fleetlog.projections.kept import kept_disks
from fleetlog.projections.lookup import TracedDecision, trace_decisions
from fleetlog.projections.timeline.chart import Chart, MemberHistory, Span, Track
from fleetlog.projections.timeline.incidents import incidents
from fleetlog.projections.timeline.pending import PastDiagnosis, diagnose_spans

MOST_ROWS = 20_000  # A page with more is too slow to open.


class IncidentReport(Struct, frozen=True):
    file: str
    note: str
    is_dump: bool
    chart: Chart
    stories: list[Story]
    rows: list[Row]
    decisions: list[TracedDecision]
    findings: dict[tuple[str, str, Track, int], PastDiagnosis]  # By namespace, member and span.
    kept: list[KeptReport]  # At the end.

    @property
    def title(self) -> str:
        workloads = {f"{member.namespace}/{member.workload}" for member in self.chart.members}
        return ", ".join(sorted(workloads)) if len(workloads) <= 2 else f"{len(workloads)} workloads"

    def finding(self, namespace: str, span: Span | None) -> PastDiagnosis | None:
        if span is None or span.track == "disk" or span.state == "unknown":
            return None
        return self.findings.get((namespace, span.subject, span.track, span.position))

    def evidence(self, traced: TracedDecision) -> list[int]:
        """Positions. First come the records about the members that the decision is about, Pods foremost."""
        position = traced.entry.position
        names = {
            span.subject
            for member in self.chart.members
            if any(mark.position == position for mark in member.marks)
            for span in member.spans
        }

        def rank(cited: int) -> tuple[bool, bool, int]:
            record = traced.evidence[cited].record if cited in traced.evidence else None
            ref = record.object.ref if isinstance(record, Observed) else None
            own = ref is not None and ref.name in names
            return not own, not (own and ref and ref.kind == "Pod"), cited

        return sorted(set(traced.decided.evidence), key=rank)


def report_of(source: Source, view: View) -> IncidentReport:
    folded, whole = load_chart(source, view)
    chart = windowed(whole, view)
    if not chart.members:
        raise FleetlogError(
            f"{source.name} holds no Pod of a StatefulSet, so there is nothing to report.",
            "Check the file and the times. For other Pods, try `fleetlog why -f FILE`.",
        )
    found = incidents(whole, folded, source, is_dump=source.dump is not None)
    listed = listed_rows(whole, view, found)
    size = max(len(listed), sum(len(member.spans) for member in chart.members))
    if size > MOST_ROWS:
        raise FleetlogError(
            f"The report would have {size:,} rows, and the limit is {MOST_ROWS:,}.",
            "Narrow it with a NAME, -n, --since or --until.",
        )
    stories = list(map(story_of, found))
    decided = {row.position for row in listed if row.kind == "decision"}
    decided.update(
        line.position for story in stories for it in story.members for line in it.done if line.is_decision
    )
    return IncidentReport(
        source.name if names_a_cluster(source.name) else PurePath(source.name).name,
        source.note,
        source.dump is not None,
        chart,
        stories,
        listed,
        trace_decisions(source.entries, decided),
        diagnose_spans(source, chart, is_dump=source.dump is not None),
        kept_reports(
            disk
            for disk in kept_disks(folded.state.cluster)
            if MemberHistory(disk.pod.namespace, disk.workload.name, disk.pod.name).matches(
                view.namespace, view.name
            )
        ),
    )


_MARKDOWN_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;"})
# Inline markup, table cells, and what would become a link or a mention.
_MARKDOWN_MARKUP = re.compile(r"[\\`*_\[\]|~#!$@]|:(?=//)|(?<=www)\.", re.IGNORECASE)


def as_html(report: IncidentReport) -> str:
    chart = report.chart
    seconds = (chart.end - chart.start).total_seconds()
    style, script = _asset("report.css"), _asset("report.js")

    def percent(time: datetime | None) -> float:
        share = ((time or chart.end) - chart.start).total_seconds() / seconds if seconds else 1
        return round(min(max(share, 0), 1) * 100, 5)

    def anchor(namespace: str, span: Span) -> str:
        identity = repr((namespace, span.subject, span.track, span.state, span.position))
        return f"span-{hashlib.sha256(identity.encode()).hexdigest()[:12]}"

    def text(value: object) -> object:
        return value if isinstance(value, Markup) else one_line(str(value))

    return _render(
        Environment(autoescape=True, finalize=text),
        "report.html.j2",
        report=report,
        style=Markup(style),
        script=Markup(script),
        style_hash=Markup(_hash(style)),
        script_hash=Markup(_hash(script)),
        percent=percent,
        anchor=anchor,
        decisions=decisions,
        summaries=summaries,
        action_text=_action_text,
    )


def as_markdown(report: IncidentReport) -> str:
    def text(value: object) -> str:
        return _MARKDOWN_MARKUP.sub(r"\\\g<0>", one_line(str(value)).translate(_MARKDOWN_ENTITIES))

    return _render(Environment(finalize=text), "report.md.j2", report=report)


def _action_text(action: Action) -> str:
    """The body of a patch is left out, as it may hold a fleet's literal env values."""
    return f"patch {action.target}" if isinstance(action, Patch) else summaries.of_action(action)


def _render(environment: Environment, template: str, **values: object) -> str:
    environment.undefined = StrictUndefined
    environment.trim_blocks = environment.lstrip_blocks = environment.keep_trailing_newline = True
    return environment.from_string(_asset(template)).render(words=words, counted=counted, **values)


def _asset(name: str) -> str:
    return files("fleetlog.cli.report").joinpath(name).read_text(encoding="utf-8")


def _hash(content: str) -> str:
    return f"sha256-{base64.b64encode(hashlib.sha256(content.encode()).digest()).decode()}"
