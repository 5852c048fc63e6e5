"""A real API server that holds many Pods, and nothing that changes them but us."""

import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache

import click

from tests.bench import pods
from tests.lab.api import MERGE, NAMESPACE, Object, path
from tests.lab.baseline import OPERATOR_NAMESPACE
from tests.lab.controller import install_crds
from tests.lab.controlplane import ControlPlane
from tests.lab.lab import Lab
from tests.lab.objects import name

WRITERS = 8


class Crowd:
    def __init__(self, lab: Lab, size: int) -> None:
        self.lab = lab
        self.size = size
        self._changes = 0
        in_parallel(self._create, range(size))

    def change(self, count: int, per_second: float = float("inf")) -> list[Object]:
        """Flip the readiness of one Pod after another, and return what each became."""

        def flip(change: int) -> Object:
            earlier, number = divmod(change, self.size)
            return self._report(number, earlier + 1)

        first, self._changes = self._changes, self._changes + count
        return in_parallel(flip, paced(range(first, self._changes), per_second))

    def _create(self, number: int) -> None:
        url = f"{path('Pod')}?fieldManager=kube-controller-manager"
        self.lab.api.request("POST", url, pods.manifest(number))
        self._report(number, 0)

    def _report(self, number: int, change: int) -> Object:
        url = f"{path('Pod', name(pods.manifest(number)))}/status?fieldManager=kubelet"
        return self.lab.api.request("PATCH", url, {"status": pods.status(number, change)}, MERGE)


@contextmanager
def inert_lab() -> Iterator[Lab]:
    with ControlPlane(inert=True) as plane:
        lab = Lab(plane)
        for namespace in (NAMESPACE, OPERATOR_NAMESPACE):
            lab.api.apply({"kind": "Namespace", "metadata": {"name": namespace}})
        lab.api.apply({"kind": "ServiceAccount", "metadata": {"name": "default"}})
        install_crds(lab)
        yield lab


@cache
def crowd(size: int) -> Crowd:
    """Filling one is slow, so rows that ask for the same size share it until the command ends."""
    return Crowd(click.get_current_context().with_resource(inert_lab()), size)


def in_parallel(work: Callable, items: Iterable) -> list:
    with ThreadPoolExecutor(WRITERS) as writers:
        return list(writers.map(work, items))


def paced(items: Iterable, per_second: float) -> Iterator:
    began = time.monotonic()
    for number, item in enumerate(items):
        time.sleep(max(0.0, began + number / per_second - time.monotonic()))
        yield item
