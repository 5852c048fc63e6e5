"""Kinds of which only the metadata matters."""

from fleetlog.eventlog.objects.meta import Resource


class Namespace(Resource, frozen=True):
    pass


class ServiceAccount(Resource, frozen=True):
    pass


class ReplicaSet(Resource, frozen=True):
    pass


class CustomResourceDefinition(Resource, frozen=True):
    pass
