"""The scheduler's message, built as the scheduler builds it and then mistreated."""

import textwrap

from hypothesis import given
from hypothesis import strategies as st

from fleetlog.projections.diagnosis.messages.tally import parse_tally

CODES = {
    "Insufficient cpu": "insufficient-resource",
    "Insufficient example.com/gpu": "insufficient-resource",
    "Too many pods": "too-many-pods",
    "node(s) didn't have free ports for the requested pod ports": "host-port",
    "node(s) didn't match PersistentVolume's node affinity": "volume-node-affinity",
    "node(s) didn't match Pod's node affinity/selector": "node-selector",
    "node(s) didn't match pod anti-affinity rules": "pod-anti-affinity",
    "node(s) didn't match pod topology spread constraints": "topology-spread",
    "node(s) had untolerated taint {node.kubernetes.io/unreachable: }": "node-not-ready",
    "node(s) had untolerated taint(s)": "untolerated-taint",
    "node(s) were unschedulable": "node-cordoned",
    "node(s) were refused by a plugin of tomorrow": "other",
}


@st.composite
def messages(draw):
    counts = draw(st.dictionaries(st.sampled_from(sorted(CODES)), st.integers(1, 5000), min_size=1))
    unexplained = draw(st.integers(0, 3))
    nodes = sum(counts.values()) + unexplained
    clauses = sorted((f"{count} {text}", count, CODES[text]) for text, count in counts.items())
    message = f"0/{nodes} nodes are available: {', '.join(text for text, _, _ in clauses)}."
    if draw(st.booleans()):
        message += f" preemption: 0/{nodes} nodes are available: {nodes} Preemption is not helpful."
    return message, nodes, [clause[1:] for clause in clauses], unexplained


@given(messages(), st.integers(30, 400), st.sampled_from(["{}", '"{}"', "Warning FailedScheduling 2m {}"]))
def test_a_wrapped_or_quoted_message_keeps_its_counts(case, width, frame):
    message, nodes, clauses, unexplained = case
    pasted = textwrap.fill(frame.format(message), width, break_long_words=False, break_on_hyphens=False)
    tally = parse_tally(pasted)
    assert (tally.nodes, tally.unexplained) == (nodes, unexplained)
    assert [(clause.count, clause.code) for clause in tally.clauses] == clauses
    assert (tally.preemption is not None) == ("preemption" in message)


@given(messages(), st.data())
def test_a_cut_message_keeps_its_whole_clauses_and_says_that_it_was_cut(case, data):
    message, nodes, clauses, _ = case
    cut = message[: data.draw(st.integers(message.index(":") + 1, len(message) - 2))]
    whole = cut.count(",")
    tally = parse_tally(f"{cut} ...")
    assert (tally.nodes, tally.cut_short) == (nodes, True)
    assert [(clause.count, clause.code) for clause in tally.clauses[:whole]] == clauses[:whole]


@given(
    st.lists(st.sampled_from([*CODES, "0/3 nodes are available:", "preemption:", "7", ",", "."]) | st.text())
)
def test_any_text_gives_a_tally_or_none(pieces):
    if tally := parse_tally(" ".join(pieces)):
        assert 0 <= tally.unexplained <= (tally.nodes or 0)
