"""What wakes the loop, and what waits for its next look."""

import threading

import pytest

from fleetlog.reconciler.live.loop import INBOX_ITEMS, STEP_ITEMS, Inbox


@pytest.fixture
def woken(monkeypatch):
    """For each `take`, whether it would have returned before its timeout."""
    answers = []

    class Event(threading.Event):
        def wait(self, _):
            answers.append(self.is_set())

    monkeypatch.setattr(threading, "Event", Event)
    return answers


def filled(waiting):
    inbox = Inbox()
    for item in range(waiting):
        inbox.put(item, can_wait=True)
    return inbox


def test_what_can_wait_is_taken_at_the_timeout(woken):
    assert filled(2).take(1) == [0, 1]
    assert woken == [False]


def test_a_pressing_item_comes_at_once_and_overtakes_nothing(woken):
    inbox = filled(2)
    inbox.put("pressing")
    assert [inbox.take(1), inbox.take(1)] == [[0, 1, "pressing"], []]
    assert woken == [True, False]


def test_a_whole_step_of_items_does_not_wait(woken):
    assert filled(STEP_ITEMS).take(1) == list(range(STEP_ITEMS))
    assert woken == [True]


def test_a_pressing_item_behind_a_whole_step_does_not_wait(woken):
    inbox = filled(STEP_ITEMS)
    inbox.put("pressing")
    inbox.take(1)
    assert inbox.take(1) == ["pressing"]
    assert woken == [True, True]


def test_a_writer_waits_while_it_is_full_and_goes_on_after_a_take(monkeypatch):
    inbox, waiting, wait = filled(INBOX_ITEMS), threading.Semaphore(0), threading.Condition.wait

    def noted(condition, *timeout):
        if threading.current_thread() is writer:
            waiting.release()
        return wait(condition, *timeout)

    writer = threading.Thread(target=inbox.put, args=["late"], daemon=True)
    monkeypatch.setattr(threading.Condition, "wait", noted)
    writer.start()
    assert waiting.acquire(timeout=30)
    taken = inbox.take(0)
    writer.join(30)
    while not inbox.empty():
        taken += inbox.take(0)
    assert taken == [*range(INBOX_ITEMS), "late"]
