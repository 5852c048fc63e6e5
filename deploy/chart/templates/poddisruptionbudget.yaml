apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "fleetlog.metadata" . | nindent 2 }}
spec:
  maxUnavailable: 1
  # A replica that is not Ready must not hold up a drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "fleetlog.selector" . | nindent 6 }}
