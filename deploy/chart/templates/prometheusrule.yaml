{{- if .Values.metrics.prometheusRule.enabled }}
{{- $job := include "fleetlog.job" . | printf "job=%q" }}
{{- $leads := printf "fleetlog_leader{%s} == 1" $job }}
{{- $downIsKnown := printf "fleetlog_members_known{%s, check=\"down\"} == 1" $job }}
{{- $riskIsKnown := printf "fleetlog_members_known{%s, check=\"at-risk\"} == 1" $job }}
{{- $gauge := "" }}
{{- $byCause := "namespace, workload, cause" }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "fleetlog.metadata" . | fromYaml | merge (pick .Values.metrics.prometheusRule "labels" | deepCopy) | toYaml | nindent 2 }}
spec:
  groups:
    - name: fleetlog
      rules:
        {{- if eq .Values.mode "controller" }}
        - alert: CelldFleetBlocked
          {{- $gauge = printf "celld_fleet_blocked{%s}" $job }}
          expr: |
            max by (namespace, fleet) ({{ $gauge }}) == 1
            {{- include "fleetlog.orUnreported" (list "CelldFleetBlocked" "namespace, fleet" $gauge $leads) | nindent 12 }}
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: A fleet has been blocked for 15 minutes.
            description: {{`Run "fleetlog status -n {{ $labels.namespace }} {{ $labels.fleet }}" for the reason and the next step.`}}
            {{- include "fleetlog.runbook" (list . "CelldFleetBlocked") | nindent 12 }}
        - alert: CelldFleetUnavailable
          {{- $gauge = printf "celld_fleet_ready_replicas{%s}" $job }}
          expr: |
            max by (namespace, fleet) ({{ $gauge }}) == 0
            {{- include "fleetlog.orUnreported" (list "CelldFleetUnavailable" "namespace, fleet" $gauge $leads) | nindent 12 }}
          for: 5m
          labels: {severity: critical}
          annotations:
            summary: No member of a fleet has been ready for 5 minutes.
            description: {{`Run "fleetlog status -n {{ $labels.namespace }} {{ $labels.fleet }}".`}}
            {{- include "fleetlog.runbook" (list . "CelldFleetUnavailable") | nindent 12 }}
        - alert: CelldFleetReplacementPending
          {{- $gauge = printf "celld_fleet_replacement_deadline_timestamp_seconds{%s}" $job }}
          expr: |
            max by (namespace, fleet) ({{ $gauge }}) > 0
            {{- include "fleetlog.orUnreported" (list "CelldFleetReplacementPending" "namespace, fleet" $gauge $leads) | nindent 12 }}
          # Longer than an ordinary restart, and early enough to hold the replacement.
          for: 2m
          labels: {severity: warning}
          annotations:
            summary: A member is down, and its disk will be replaced unless it recovers.
            description: {{`The deadline is {{ $value | humanizeTimestamp }}. Run "fleetlog status -n {{ $labels.namespace }} {{ $labels.fleet }}".`}}
            {{- include "fleetlog.runbook" (list . "CelldFleetReplacementPending") | nindent 12 }}
        {{- end }}
        {{- if include "fleetlog.healsStatefulSets" . }}
        - alert: FleetlogReplacementPending
          {{- $gauge = printf "fleetlog_replacement_deadline_timestamp_seconds{%s}" $job }}
          expr: |
            max by (namespace, statefulset) ({{ $gauge }}) > 0
            {{- include "fleetlog.orUnreported" (list "FleetlogReplacementPending" "namespace, statefulset" $gauge $leads) | nindent 12 }}
          for: 2m
          labels: {severity: warning}
          annotations:
            summary: A StatefulSet's member is stranded, and its disk will be replaced unless it recovers.
            description: {{`The deadline is {{ $value | humanizeTimestamp }}. Run "fleetlog status -n {{ $labels.namespace }} {{ $labels.statefulset }}".`}}
            {{- include "fleetlog.runbook" (list . "FleetlogReplacementPending") | nindent 12 }}
        {{- end }}
        # The next two time one member. "for" would time the workload, which always has one down in a rollout.
        # A new leader may count from zero, so an alert that fires lasts while any member has its cause.
        - alert: FleetlogMemberStuck
          {{- $gauge = printf "fleetlog_members_stuck{%s}" $job }}
          expr: |
            max by ({{ $byCause }}) ({{ $gauge }})
            and on ({{ $byCause }}) (
              fleetlog_members_down_seconds{ {{- $job -}} } >= 300
              or ALERTS{alertname="FleetlogMemberStuck", alertstate="firing"}
            )
            {{- include "fleetlog.orUnreported" (list "FleetlogMemberStuck" $byCause $gauge $downIsKnown) | nindent 12 }}
          labels: {severity: warning}
          annotations:
            summary: A member has been down for 5 minutes, and waiting will not help.
            description: {{`The cause is {{ $labels.cause }}. Run "fleetlog status -n {{ $labels.namespace }} {{ $labels.workload }}".`}}
            {{- include "fleetlog.runbook" (list . "FleetlogMemberStuck") | nindent 12 }}
        - alert: FleetlogMemberDown
          {{- $gauge = printf "fleetlog_members_down{%s}" $job }}
          expr: |
            max by ({{ $byCause }}) ({{ $gauge }})
            and on ({{ $byCause }}) (
              fleetlog_members_down_seconds{ {{- $job -}} } >= 900
              or ALERTS{alertname="FleetlogMemberDown", alertstate="firing"}
            )
            unless on ({{ $byCause }}) fleetlog_members_stuck{ {{- $job -}} }
            {{- include "fleetlog.orUnreported" (list "FleetlogMemberDown" $byCause $gauge $downIsKnown) | nindent 12 }}
          labels: {severity: warning}
          annotations:
            summary: A member has been down for 15 minutes.
            description: {{`The cause is {{ $labels.cause }}. Run "fleetlog status -n {{ $labels.namespace }} {{ $labels.workload }}".`}}
            {{- include "fleetlog.runbook" (list . "FleetlogMemberDown") | nindent 12 }}
        - alert: FleetlogMemberStuckIfRestarted
          {{- $gauge = printf "fleetlog_members_at_risk{%s}" $job }}
          expr: |
            max by ({{ $byCause }}) ({{ $gauge }})
            {{- include "fleetlog.orUnreported" (list "FleetlogMemberStuckIfRestarted" $byCause $gauge $riskIsKnown) | nindent 12 }}
          # Longer than a node is usually cordoned for.
          for: 30m
          labels: {severity: warning}
          annotations:
            summary: A member is Ready, but could not come back from a restart.
            description: {{`The cause is {{ $labels.cause }}. Run "fleetlog check -n {{ $labels.namespace }}" before the next rollout or drain.`}}
            {{- include "fleetlog.runbook" (list . "FleetlogMemberStuckIfRestarted") | nindent 12 }}
        - alert: FleetlogMembersUnknown
          # A watch that has broken has an alert of its own.
          expr: |
            min(max by (check) (fleetlog_members_known{ {{- $job -}} })) == 0
            unless on () fleetlog_feed_age_seconds{ {{- $job }}, kind=~"Pod|StatefulSet|Node|PersistentVolume.*|StorageClass|Event"} > 180
          for: 10m
          labels: {severity: warning, namespace: {{ .Release.Namespace | quote }}}
          annotations:
            summary: No replica can tell how members stand, so the alerts about them cannot fire.
            description: Run "kubectl -n {{ .Release.Namespace }} logs statefulset/{{ .Release.Name }}".
            {{- include "fleetlog.runbook" (list . "FleetlogMembersUnknown") | nindent 12 }}
        {{- if ne .Values.mode "recorder" }}
        - alert: FleetlogNoLeader
          expr: absent({{ $leads }})
          for: 5m
          labels: {severity: critical, namespace: {{ .Release.Namespace | quote }}}
          annotations:
            summary: No replica holds the Lease, so nothing is healed.
            description: Run "kubectl -n {{ .Release.Namespace }} logs statefulset/{{ .Release.Name }}".
            {{- include "fleetlog.runbook" (list . "FleetlogNoLeader") | nindent 12 }}
        {{- end }}
        - alert: FleetlogFeedStale
          expr: max by (namespace, pod, kind) (fleetlog_feed_age_seconds{ {{- $job -}} }) > 180
          for: 5m
          labels: {severity: warning}
          annotations:
            summary: A replica's view of the cluster is out of date.
            description: {{`No news of {{ $labels.kind }} for {{ $value | humanizeDuration }}. Run "kubectl -n {{ $labels.namespace }} logs {{ $labels.pod }}".`}}
            {{- include "fleetlog.runbook" (list . "FleetlogFeedStale") | nindent 12 }}
        - alert: FleetlogReplicaMissing
          expr: (sum(up{ {{- $job -}} }) or vector(0)) < {{ .Values.replicaCount }}
          for: 30m
          labels: {severity: warning, namespace: {{ .Release.Namespace | quote }}}
          annotations:
            summary: A replica is down. If its log disk is stranded, a rollout waits for it.
            description: Run "fleetlog why -n {{ .Release.Namespace }}".
            {{- include "fleetlog.runbook" (list . "FleetlogReplicaMissing") | nindent 12 }}
{{- end }}
