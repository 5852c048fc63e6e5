"""`fleetlog show`"""

from collections.abc import Iterator

import click
import msgspec
import yaml

from fleetlog.cli.options.files import FileCommand, reading
from fleetlog.cli.output import output_option, print_json, print_line, print_section, print_table
from fleetlog.cli.wording import summaries
from fleetlog.cli.wording.decisions import decision_rows, print_evidence
from fleetlog.eventlog.errors import FleetlogError
from fleetlog.eventlog.files.sources import Source
from fleetlog.eventlog.records import Checkpoint, Decided, Entry, type_of
from fleetlog.eventlog.records.actions import Announce, Confirm
from fleetlog.projections.lookup import TracedDecision, records_at, trace_decisions
from fleetlog.projections.times import rfc3339

_HIGHEST_POSITION = 2**63 - 1  # SQLite's.


@click.command(cls=FileCommand)
@click.argument("position", type=click.IntRange(1, _HIGHEST_POSITION))
@output_option
def show(file: str, position: int, output: str) -> None:
    """Show the record at POSITION. For a decision: its rule, facts, outcomes and evidence."""
    with reading(file) as source:
        entry = records_at(source.entries, [position]).get(position)
        if entry is None:
            raise _no_such_position(source, position)
        if isinstance(entry.record, Decided):
            _show_decision(trace_decisions(source.entries, [position])[0], output)
        elif output == "json":
            print_json(entry)
        else:
            _print_record(entry)


def _no_such_position(source: Source, position: int) -> FleetlogError:
    first = next(source.entries(), None)
    return FleetlogError(
        f"{source.name} has no record at position {position}.",
        f"Its positions run from {first.position} to {source.last_entry().position}, perhaps with gaps. "
        "See `fleetlog timeline`."
        if first
        else "It holds no records yet; check that this is the right file.",
    )


def _print_heading(entry: Entry, summary: str) -> None:
    print_line(f"{entry.position}  {rfc3339(entry.at)}  {type_of(entry.record)}  {summary}", bold=True)


def _print_record(entry: Entry) -> None:
    _print_heading(entry, summaries.of_record(entry.record))
    print_line()
    if isinstance(entry.record, Checkpoint):
        print_line("Add -o json to see its content.")
        return
    plain = msgspec.json.decode(msgspec.json.encode(entry.record))
    for line in yaml.safe_dump(plain, sort_keys=False, allow_unicode=True).splitlines():
        print_line(line)


def _show_decision(traced: TracedDecision, output: str) -> None:
    entry, decided, evidence = traced.entry, traced.decided, traced.evidence
    if output == "json":
        print_json(
            {
                **msgspec.structs.asdict(entry),
                "outcomes": [outcome for outcome, _ in traced.outcomes.values()],
                "evidence": list(evidence.values()),
                "missing_evidence": sorted(set(decided.evidence) - set(evidence)),
            }
        )
        return
    _print_heading(entry, decided.subject.lstrip("/"))
    print_line()
    print_table(list(decision_rows(decided)))
    print_section("Facts", list(decided.facts.items()))
    print_section("Actions", list(_action_rows(traced)))
    if any(isinstance(action, Confirm) for action in decided.actions):
        print_line()
        print_line("This only asks for a re-read. The next decision judges again on its result.")
    print_evidence(decided.evidence, evidence)


def _action_rows(traced: TracedDecision) -> Iterator[tuple[object, str]]:
    dropped = False
    for index, action in enumerate(traced.decided.actions):
        yield index, summaries.of_action(action)
        if index in traced.outcomes:
            entry, acted = traced.outcomes[index]
            yield "", f"-> {summaries.of_outcome(acted)} [{entry.position}, {rfc3339(entry.at)}]"
            dropped = acted.outcome != "done" and not isinstance(action, Announce)
        else:
            yield "", "-> not sent, as an earlier action failed" if dropped else "-> no outcome was recorded"
