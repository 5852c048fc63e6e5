"""A Kubernetes Event, in the core API's spelling."""

from fleetlog.eventlog.objects.meta import Resource, Slim, Time


class InvolvedObject(Slim, frozen=True):
    kind: str = ""
    namespace: str = ""
    name: str = ""
    uid: str = ""


class EventSource(Slim, frozen=True):
    component: str = ""


class EventSeries(Slim, frozen=True):
    count: int = 0
    last_observed_time: Time | None = None


class Event(Resource, frozen=True):
    involved_object: InvolvedObject = InvolvedObject()
    type: str = ""
    reason: str = ""
    message: str = ""
    count: int = 0
    first_timestamp: Time | None = None
    last_timestamp: Time | None = None
    event_time: Time | None = None
    series: EventSeries | None = None
    source: EventSource = EventSource()
    reporting_component: str = ""

    @property
    def last_seen(self) -> Time | None:
        """The latest occurrence. Old and new reporters fill different fields."""
        repeated = self.series.last_observed_time if self.series else None
        return repeated or self.last_timestamp or self.event_time or self.metadata.creation_timestamp
