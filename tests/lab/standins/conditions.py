from datetime import UTC, datetime

from tests.lab.api import Object
from tests.lab.objects import condition


def now() -> str:
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def changed_conditions(obj: Object, wanted: dict[str, bool]) -> list[Object]:
    """The wanted conditions whose status differs, so that lastTransitionTime moves only on a change."""
    return [
        {"type": type_, "status": str(holds), "lastTransitionTime": now(), "reason": None, "message": None}
        for type_, holds in wanted.items()
        if condition(obj, type_).get("status") != str(holds)
    ]
