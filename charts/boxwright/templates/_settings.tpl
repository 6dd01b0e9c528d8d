{{- define "boxwright.gatewayUrl" -}}
{{- $gateway := .Values.gateway -}}
{{- if $gateway.url -}}
{{ $gateway.url }}
{{- else if $gateway.ingress.host -}}
https://{{ $gateway.ingress.host }}
{{- else -}}
http{{ if $gateway.tlsSecretName }}s{{ end }}://boxwright-gateway.{{ .Release.Namespace }}.svc:8080
{{- end -}}
{{- end }}

{{/* The settings file: the user's, and what the chart decides. Takes (list $), or (list $ pool) for a node agent. */}}
{{- define "boxwright.settings" -}}
{{- $ := first . -}}
{{- $gateway := dict "url" (include "boxwright.gatewayUrl" $) -}}
{{- if $.Values.gateway.tlsSecretName }}{{ $_ := set $gateway "tlsDir" "/var/run/boxwright/tls" }}{{ end -}}
{{- $node := dict "kitDir" "/opt/boxwright/kit" -}}
{{- $_ := set $node "vmm" (get (dict "Never" "cloud-hypervisor" "WithoutKVM" "auto" "Always" "qemu") $.Values.node.emulation) -}}
{{- range rest . }}{{ $_ := set $node "budget" .budget }}{{ end -}}
{{- $base := dict "presets" (dict "base" "boxwright.local/base:latest") "layouts" (dict "boxwright.local/base" "/opt/boxwright/base") -}}
{{- $_ := set $base "presetOptions" dict -}}
{{- range $name := $.Values.presets.enabled -}}
{{- $options := $.Files.Get (printf "files/presets/%s.yaml" $name) | required (printf "presets.enabled: there is no preset %s" $name) -}}
{{- $_ := set $base.presetOptions $name (fromYaml $options) -}}
{{- $_ := set $base.presets $name (printf "%s/boxwright-%s:%s" $.Values.image.registry $name ($.Values.image.tag | default $.Chart.AppVersion | toString)) -}}
{{- end -}}
{{- mergeOverwrite $base (deepCopy $.Values.settings) (dict "gateway" $gateway "node" $node) | toYaml -}}
{{- end }}
