{{- if not (or .Values.manager.enabled .Values.webhook.enabled .Values.fleet.enabled .Values.agent.enabled) }}
{{- fail "manager, webhook, fleet and agent are all switched off; enable one, or use `helm uninstall`" }}
{{- end }}
{{- if and (include "cotenant.managerIssues" .) (not .Values.manager.enabled) }}
{{- fail "manager.enabled: false leaves the webhook without a certificate; also set webhook.enabled=false, or webhook.certManager=true" }}
{{- end }}
{{- if eq (include "cotenant.webhookPort" .) (include "cotenant.healthPort" (list $ "webhook")) }}
{{- fail "webhook.port and webhook.healthPort are the same; change one" }}
{{- end }}
