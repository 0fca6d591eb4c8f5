{{- range $path, $_ := .Files.Glob "files/crds/*.yaml" }}
{{- $crd := $.Files.Get $path | fromYaml }}
{{- if eq $crd.spec.group "fleet.cotenant.dev" | ternary $.Values.fleet.enabled (include "cotenant.ownsSharedObjects" $) }}
{{- $_ := merge $crd.metadata (dict "annotations" (include "cotenant.keep" $ | fromYaml)) }}
---
{{ toYaml $crd }}
{{- end }}
{{- end }}
