{{/* Whether the release has the user's ConfigMap among its objects. Each of these is empty for "no". */}}

{{- define "cotenant.createsConfigMap" -}}
{{- if and .Values.createConfigMap (include "cotenant.ownsSharedObjects" .) }}yes{{ end }}
{{- end }}

{{/*
Whether the revision before this one had it, which its PriorityClass records. The first release recorded
nothing, and there a ConfigMap that is no older than the release is taken for its own.
*/}}
{{- define "cotenant.hadConfigMap" -}}
{{- $class := lookup "scheduling.k8s.io/v1" "PriorityClass" "" "cotenant" }}
{{- $recorded := dig "metadata" "annotations" "cotenant.dev/has-config-map" "" $class }}
{{- if eq $recorded "true" }}yes
{{- else if and $class (not $recorded) (include "cotenant.createsConfigMap" .) }}
{{- $live := lookup "v1" "ConfigMap" .Release.Namespace "slo-controller-config" }}
{{- if ge (dig "metadata" "creationTimestamp" "" $live) $class.metadata.creationTimestamp }}yes{{ end }}
{{- end }}
{{- end }}

{{/*
Somebody else's ConfigMap is left alone, even under --take-ownership. Every release writes as "helm", so
adopting Koordinator's would delete each key that no user has edited.

Ours stays in the release, whatever the values say, if it has lost its annotations to `kubectl replace`: Helm
deletes an object that leaves a release without the one that keeps it.
*/}}
{{- define "cotenant.rendersConfigMap" -}}
{{- $live := lookup "v1" "ConfigMap" .Release.Namespace "slo-controller-config" }}
{{- $annotations := dig "metadata" "annotations" dict $live }}
{{- $owner := get $annotations "meta.helm.sh/release-name" }}
{{- $isKept := eq (get $annotations "helm.sh/resource-policy") "keep" }}
{{- $hasValue := false }}
{{- range .Values.config }}{{ $hasValue = or $hasValue (not (kindIs "invalid" .)) }}{{ end }}
{{- if and $owner (ne $owner .Release.Name) }}
{{- else if and (include "cotenant.createsConfigMap" .) (or $hasValue $owner (not $live)) }}yes
{{- else if and $live (not $isKept) (include "cotenant.hadConfigMap" .) }}yes
{{- end }}
{{- end }}
