"""Labels, annotations and finalizers. Those under celld.eric.dev are shared with the Go operator."""

GROUP = "celld.eric.dev"
FLEET_CRD = "celldfleets.celld.eric.dev"

FLEET_LABEL = "celld.eric.dev/fleet-uid"
FLEET_FINALIZER = "celld.eric.dev/lifecycle-protection"
ZONE_GATE = "celld.eric.dev/bucket-zone"
ISTIO_CONTROL_PLANE = "celld.eric.dev/istio-control-plane"

RESERVED_TUNING = "celld.eric.dev/reserved-tuning"
CURRENT_OPERATION = "celld.eric.dev/current-operation"

HANDOFF_FINALIZER = "celld.eric.dev/replacing-disk"
HANDOFF_LABEL = "celld.eric.dev/replacement-fleet"
HANDOFF_CLAIM = "celld.eric.dev/replacement-claim"
HANDOFF_REASON = "fleetlog/replacement-reason"

HOLD_UNTIL = "fleetlog/hold-until"

ZONE_LABEL = "topology.kubernetes.io/zone"
