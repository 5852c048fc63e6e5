{{/* A StatefulSet's selector is immutable, so it leaves out the name, which follows the mode. */}}
{{- define "fleetlog.selector" -}}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
app.kubernetes.io/part-of: fleetlog
{{- end }}

{{/* Fleets' NetworkPolicies admit Pods named celld-operator. A recorder has no business there. */}}
{{- define "fleetlog.podLabels" -}}
app.kubernetes.io/name: {{ eq .Values.mode "controller" | ternary "celld-operator" "fleetlog-recorder" }}
{{ include "fleetlog.selector" . }}
{{- end }}

{{- define "fleetlog.labels" -}}
{{ include "fleetlog.podLabels" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{- define "fleetlog.metadata" -}}
name: {{ .Release.Name | quote }}
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "fleetlog.labels" . | nindent 2 }}
{{- end }}

{{- define "fleetlog.image" -}}
{{- with .Values.image -}}
{{ .repository }}{{ if .digest }}@{{ .digest }}{{ else }}:{{ .tag | default $.Chart.AppVersion }}{{ end }}
{{- end }}
{{- end }}

{{- define "fleetlog.logDirectory" -}}/var/lib/fleetlog{{- end }}
{{- define "fleetlog.logFile" -}}{{ include "fleetlog.logDirectory" . }}/fleetlog.db{{- end }}

{{- define "fleetlog.args" -}}
{{- if eq .Values.mode "controller" }}
- run
- --log={{ include "fleetlog.logFile" . }}
- --operator-namespace={{ .Release.Namespace }}
- --network-policy-enforced={{ .Values.networkPolicyEnforced }}
- --member-replacement-delay={{ .Values.memberReplacementDelay }}
- --hold-futile-replacements={{ .Values.holdFutileReplacements }}
- --log-format={{ .Values.logFormat }}
{{- range .Values.csiDrivers }}
- {{ print "--csi-driver=" . | quote }}
{{- end }}
{{- range .Values.watchNamespaces }}
- --watch-namespace={{ . }}
{{- end }}
{{- else }}
- record
- {{ include "fleetlog.logFile" . }}
{{- range .Values.watchNamespaces }}
- --namespace={{ . }}
{{- else }}
- --all-namespaces
{{- end }}
{{- end }}
- --retention-size={{ .Values.log.retentionSize }}
- --retention-age={{ .Values.log.retentionAge }}
- --health-probe-bind-address=:8082
- --metrics-bind-address=:8080
{{- range .Values.extraArgs }}
- {{ quote . }}
{{- end }}
{{- end }}
