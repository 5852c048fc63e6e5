"""One look at a cluster: each kind is listed once, and all at the same time."""

from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from msgspec import Struct

from fleetlog.eventlog.capture.api import Api, Refused
from fleetlog.eventlog.capture.feed import LIST_SECONDS
from fleetlog.eventlog.capture.reads import list_all, named
from fleetlog.eventlog.objects import Object
from fleetlog.eventlog.objects.decode import decode_object
from fleetlog.eventlog.objects.kinds import KINDS, Kind


class Survey(Struct):
    objects: list[Object] = []
    listed: list[str] = []  # A kind that is neither listed nor forbidden is not served.
    forbidden: list[str] = []
    narrowed: list[str] = []  # Forbidden across the cluster, and listed in the namespace instead.


def survey(api: Api, kinds: Collection[str], namespace: str, *, cluster_wide: bool) -> Survey:
    with ThreadPoolExecutor(len(kinds)) as pool:
        parts = list(pool.map(lambda kind: _list(api, KINDS[kind], namespace, cluster_wide), kinds))
    whole = Survey()
    for part in parts:
        whole.objects += part.objects
        whole.listed += part.listed
        whole.forbidden += part.forbidden
        whole.narrowed += part.narrowed
    return whole


def _list(api: Api, kind: Kind, namespace: str, cluster_wide: bool) -> Survey:
    selector = named(kind.only_name) if kind.only_name else {}
    try:
        scope = "" if cluster_wide else namespace
        items, _ = list_all(api, kind, scope, selector, partial(decode_object, kind), LIST_SECONDS)
    except Refused as refusal:
        if refusal.code == 404:
            return Survey()
        if refusal.code != 403:
            raise
        if not (cluster_wide and kind.namespaced):
            return Survey(forbidden=[kind.name])
        narrow = _list(api, kind, namespace, cluster_wide=False)
        return Survey(narrow.objects, narrow.listed, narrow.forbidden, narrowed=narrow.listed)
    return Survey(items, [kind.name])
