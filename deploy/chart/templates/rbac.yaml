apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "fleetlog.metadata" . | nindent 2 }}

{{- /* Releases in different namespaces may share a name, and their roles must not. */}}
{{- $name := printf "fleetlog:%s:%s" .Release.Namespace .Release.Name }}
{{- $cluster := include "fleetlog.clusterRules" . }}
{{- $namespaced := include "fleetlog.namespacedRules" . }}
{{- range .Values.watchNamespaces }}
  {{- include "fleetlog.grant" (dict "root" $ "name" $name "namespace" . "rules" $namespaced) }}
{{- else }}
  {{- $cluster = print $cluster $namespaced }}
{{- end }}
{{- include "fleetlog.grant" (dict "root" . "name" $name "rules" $cluster) }}

{{- /* A namespace has one Lease. The fixed name makes Helm refuse a second release that would starve on it. */}}
{{- if eq .Values.mode "controller" }}
  {{- $lease := include "fleetlog.leaseRules" . }}
  {{- include "fleetlog.grant" (dict "root" . "name" "fleetlog-lease" "namespace" .Release.Namespace "rules" $lease) }}
{{- end }}
