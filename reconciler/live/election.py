"""Keeps contending for the Lease, or for all of a shard's Leases, while this process is fit to lead."""

import logging
import random
import threading
from collections.abc import Callable, Sequence

from fleetlog.eventlog.capture.api import API_FAILURES
from fleetlog.reconciler.live.lease import RETRY_SECONDS, Lease

logger = logging.getLogger(__name__)

UNFIT_POLL_SECONDS = 0.1


class Election:
    """One thread calls `run` and then `release`. Any thread may ask for the `term`.

    Every process takes its Leases in the same order, so two cannot each hold what the other waits for.
    """

    def __init__(self, leases: Sequence[Lease]) -> None:
        self.identity = leases[0].identity
        self._leases = leases

    def term(self) -> int | None:
        """Each Lease's term only grows, so their sum never returns either."""
        terms = [term for lease in self._leases if (term := lease.term()) is not None]
        return sum(terms) if len(terms) == len(self._leases) else None

    def run(
        self, unfit: Callable[[], list[str]], changed: Callable[[int | None], None], ended: threading.Event
    ) -> None:
        term, standing = None, ""
        while not ended.is_set():
            before, troubles = standing, unfit()
            standing = self._stand_down(troubles) if troubles else self._contend()
            if standing not in ("", before):
                logger.info("%s", standing)
            if (current := self.term()) != term:
                term = current
                changed(term)
            ended.wait(UNFIT_POLL_SECONDS if troubles else RETRY_SECONDS * random.uniform(0.8, 1.0))

    def release(self) -> None:
        """Call this only when no action is on its way."""
        try:
            for lease in reversed(self._leases):
                lease.release()
        except API_FAILURES as failure:
            logger.warning("The Lease was not released, and will expire. %s", failure.cause)

    def _stand_down(self, troubles: list[str]) -> str:
        """The Lease is left to expire, not released: an action may be on its way."""
        was_leading = self.term() is not None
        for lease in self._leases:
            lease.stop_acting()
        return f"Giving the Lease up. {' '.join(troubles)}" if was_leading else ""

    def _contend(self) -> str:
        standing = ""
        for index, lease in enumerate(self._leases):
            try:
                lease.contend(may_take=index == 0 or all(each.term() for each in self._leases[:index]))
            except API_FAILURES as failure:
                standing = standing or f"Cannot take or renew the Lease in {lease.namespace}. {failure.cause}"
            if lease.holder not in ("", self.identity):
                standing = standing or f"Following: {lease.holder} holds the Lease in {lease.namespace}."
        return standing


def lease_namespaces(operator_namespace: str, watched: Sequence[str]) -> list[str]:
    return sorted({operator_namespace, *watched})
