"""The Pods of one workload are mostly equal. Keeping each equal part once halves their memory."""

from collections.abc import Hashable
from functools import lru_cache
from typing import Any

import msgspec
from msgspec.structs import fields, replace

from fleetlog.eventlog.objects.meta import Metadata
from fleetlog.eventlog.objects.pod import Pod, PodSpec

_NO_ANNOTATIONS = Metadata("").annotations


@lru_cache(maxsize=1024)
def _template(text: bytes) -> PodSpec:
    """By its JSON, because a spec holds dicts and so has no hash."""
    spec = msgspec.json.decode(text, type=PodSpec)
    # The encoder leaves a default out only if it is the very same object.
    defaults = {
        field.name: field.default for field in fields(spec) if getattr(spec, field.name) == field.default
    }
    return replace(spec, **defaults)


@lru_cache(maxsize=8192)
def _first(value: Hashable) -> Any:
    """The equal value that came first."""
    return value


def with_shared_parts(pod: Pod) -> Pod:
    """An equal Pod."""
    metadata, spec, status = pod.metadata, pod.spec, pod.status
    template = _template(msgspec.json.encode(replace(spec, node_name="", volumes=())))
    owners = _first(metadata.owner_references)
    annotations = _NO_ANNOTATIONS if metadata.annotations == _NO_ANNOTATIONS else metadata.annotations
    conditions = [replace(it, type=_first(it.type), status=_first(it.status)) for it in status.conditions]
    return Pod(
        replace(
            metadata, namespace=_first(metadata.namespace), owner_references=owners, annotations=annotations
        ),
        replace(template, node_name=_first(spec.node_name), volumes=spec.volumes),
        replace(status, phase=_first(status.phase), conditions=tuple(conditions)),
    )
