{{- /*
These are templates, because Helm never upgrades what is in a chart's crds/ folder. Deleting a CRD deletes
every fleet, so Helm and Argo CD are told to keep them. definitions/ links to what `fleetlog crds` prints.
*/}}
{{- if and .Values.crds.install (eq .Values.mode "controller") }}
{{- $keep := dict "helm.sh/resource-policy" "keep" "argocd.argoproj.io/sync-options" "Prune=false,Delete=false" }}
{{- range list "celldfleets" "celldstoragereservations" }}
{{- $crd := $.Files.Get (printf "definitions/%s.yaml" .) | fromYaml }}
{{- if not $crd.spec }}
  {{- fail (printf "definitions/%s.yaml is a broken link. Use a whole checkout, or the output of `helm package`." .) }}
{{- end }}
---
{{ merge $crd (dict "metadata" (dict "annotations" $keep)) | toYaml }}
{{- end }}
{{- end }}
