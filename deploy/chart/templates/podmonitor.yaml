{{- if .Values.podMonitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  {{- include "fleetlog.metadata" . | fromYaml | merge (pick .Values.podMonitor "labels" | deepCopy) | toYaml | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "fleetlog.selector" . | nindent 6 }}
  podMetricsEndpoints:
    - port: metrics
      # A fleet's gauges keep the fleet's namespace, instead of ours.
      honorLabels: true
{{- end }}
