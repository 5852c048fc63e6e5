"""A clean stop on SIGTERM or Ctrl-C, for the commands that run until they are told."""

import signal
from collections.abc import Callable

_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)


def on_first_signal(stop: Callable[[], None]) -> None:
    def handle(*_: object) -> None:
        stop()
        for number in _STOP_SIGNALS:  # A second signal ends the process at once, which the log survives.
            signal.signal(number, signal.SIG_DFL)

    for number in _STOP_SIGNALS:
        signal.signal(number, handle)
