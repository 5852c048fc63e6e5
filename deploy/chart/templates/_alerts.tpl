{{/* An alert's entry in alerts.md travels with it, since that page may have no address. */}}
{{- define "fleetlog.runbook" -}}
{{- $root := index . 0 }}{{ $alert := index . 1 }}
{{- $page := $root.Files.Get "alerts.md" | replace "\r" "" }}
{{- $entry := index (splitList (printf "\n## %s\n" $alert) $page) 1 | splitList "\n## " | first -}}
runbook: {{ trim $entry | quote }}
{{- with $root.Values.metrics.prometheusRule.runbookUrl }}
runbook_url: {{ printf "%s#%s" . (lower $alert) | quote }}
{{- end }}
{{- end }}

{{/*
Keeps an alert firing for up to an hour while nothing reports, as in a failover or with a broken watch.
It takes the alert's name, its labels, its gauge, and a condition that holds while that gauge is reported.
*/}}
{{- define "fleetlog.orUnreported" -}}
{{- $alert := index . 0 }}{{ $labels := index . 1 }}{{ $gauge := index . 2 }}{{ $reported := index . 3 -}}
or (
  max by ({{ $labels }}) (max_over_time({{ $gauge }}[1h]))
  and on ({{ $labels }}) ALERTS{alertname="{{ $alert }}", alertstate="firing"}
  unless on () {{ $reported }}
)
{{- end }}
