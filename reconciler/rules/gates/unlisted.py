"""An object's absence means nothing until its kind has been listed."""

from fleetlog.reconciler.rules.step import Step, blocked
from fleetlog.reconciler.rules.view import FleetView


def unlisted(view: FleetView, kind: str) -> Step | None:
    feed = view.state.feeds[kind]
    if feed.listed:
        return None
    if feed.broken_by == "forbidden":
        return blocked("NamespaceAccessDenied", f"The controller may not list {kind} objects; check its RBAC")
    return Step("wait", facts={"waiting for": f"the first list of {kind} objects"})
