{{- /*
Helm deletes a key that it has written and that the chart stops rendering. So an annotation records a hash of
each such key: `supplied` by the value `config`, or `left` from when that was set. A key whose hash differs
has been edited, and is the user's.
*/}}
{{- $recordKey := "cotenant.dev/config-from-values" }}
{{- $wanted := dict }}
{{- range $key, $value := .Values.config }}
{{- if not (kindIs "invalid" $value) }}{{ $_ := set $wanted $key $value }}{{ end }}
{{- end }}

{{- if and $wanted (not (include "cotenant.createsConfigMap" .)) }}
{{- fail "config: this release renders no ConfigMap, because of createConfigMap, observeOnly, or because it runs the fleet alone; unset this value, and edit the ConfigMap" }}
{{- end }}
{{- $live := lookup "v1" "ConfigMap" .Release.Namespace "slo-controller-config" }}
{{- $owner := dig "metadata" "annotations" "meta.helm.sh/release-name" "" $live }}
{{- if and $wanted $owner (ne $owner .Release.Name) }}
{{- fail (printf "config: the ConfigMap slo-controller-config belongs to the release %q; unset this value, and edit the ConfigMap" $owner) }}
{{- end }}

{{- if include "cotenant.rendersConfigMap" . }}
{{- $held := $live.data | default dict }}
{{- $record := dig "metadata" "annotations" $recordKey "{}" $live | fromJson }}
{{- $wasLeft := $record.left | default dict }}
{{- if not $record.version }}
{{- /* `kubectl replace` drops the record, and leaves Helm the owner of each key that it does not change. */}}
{{- range dig "metadata" "managedFields" list $live }}
{{- if hasPrefix "helm" (toString .manager) }}
{{- $fields := dig "fieldsV1" "f:data" dict . }}
{{- range $key, $text := $held }}
{{- if hasKey $fields (print "f:" $key) }}{{ $_ := set $wasLeft $key (sha256sum $text) }}{{ end }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}
{{- $written := merge dict ($record.supplied | default dict) $wasLeft }}
{{- $data := dict }}
{{- $supplied := dict }}
{{- $left := dict }}

{{- range $key, $value := $wanted }}
{{- $text := kindIs "string" $value | ternary $value (toPrettyJson $value) }}
{{- $now := get $held $key }}
{{- if and $now (not (kindIs "string" $value)) (eq (fromYaml $now | toJson) (toJson $value)) }}
{{- /* The same in other words, and a rewrite would conflict with whoever wrote those. */}}
{{- $text = $now }}
{{- else if and $now (ne $now $text) (ne (sha256sum $now) (get $written $key)) }}
{{- fail (printf "config.%s: the ConfigMap slo-controller-config holds an edit of this key, which would be lost; copy it into the value, or remove the key from one of the two" $key) }}
{{- end }}
{{- $_ := set $data $key $text }}
{{- $_ := set $supplied $key (sha256sum $text) }}
{{- end }}

{{- range $key, $hash := $written }}
{{- /* Only an upgrade that takes a key out of a value that is still set means to delete it. */}}
{{- $stays := or (not $wanted) $.Release.IsInstall (hasKey $wasLeft $key) }}
{{- if and $stays (not (hasKey $wanted $key)) (hasKey $held $key) (eq (get $held $key | sha256sum) $hash) }}
{{- $_ := set $data $key (get $held $key) }}
{{- $_ := set $left $key $hash }}
{{- end }}
{{- end }}
# No defaults: a key that the chart supplied would be reverted by an upgrade, or make it fail.
apiVersion: v1
kind: ConfigMap
metadata:
  namespace: {{ quote .Release.Namespace }}
  name: slo-controller-config
  annotations:
    {{- include "cotenant.keep" . | nindent 4 }}
    {{- if $data }}
    {{ $recordKey }}: {{ dict "version" 1 "supplied" $supplied "left" $left | toJson | quote }}
    {{- end }}
{{- with $data }}
data:
  {{- range $key, $text := . }}
  {{ quote $key }}: {{ toJson $text }}
  {{- end }}
{{- end }}
{{- end }}
