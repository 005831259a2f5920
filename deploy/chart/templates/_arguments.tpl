{{/* The pods of a StatefulSet, as host:port,… With `ids`, each has its number before it. */}}
{{- define "ysearch.pods" -}}
{{- $name := printf "%s-%s" .top.Release.Name .role -}}
{{- range until (int (get .top.Values.roles .role).replicas) -}}
{{- if . }},{{ end }}{{ if $.ids }}{{ add1 . }}={{ end }}{{ $name }}-{{ add1 . }}.{{ $name }}:7420
{{- end -}}
{{- end -}}

{{- define "ysearch.arguments" -}}
{{- $top := .top }}{{ $release := $top.Release.Name }}{{ $role := get $top.Values.roles .role -}}
- {{ .role }}
- --listen=0.0.0.0:7420
- {{ printf "--store=%s" (required "store is required" $top.Values.store) | quote }}
- --set=auth.keys_file=/etc/ysearch/keys/keys
{{- if $role.disk }}
- --advertise=$(POD).{{ $release }}-{{ .role }}:7420
{{- else }}
- --advertise=$(POD):7420
{{- end }}
{{- if eq .role "control" }}
- --id=$(ORDINAL)
- --peers={{ include "ysearch.pods" (dict "top" $top "role" "control" "ids" true) }}
{{- else if ne .role "worker" }}
- --control={{ include "ysearch.pods" (dict "top" $top "role" "control") }}
{{- end }}
{{- if eq .role "coordinator" }}
- --builders={{ include "ysearch.pods" (dict "top" $top "role" "builder") }}
- --workers={{ $release }}-worker:7420
- --matchers={{ $release }}-matcher:7420
{{- end }}
{{- if $top.Values.tlsSecret }}
- --set=tls.cert_file=/etc/ysearch/tls/tls.crt
- --set=tls.key_file=/etc/ysearch/tls/tls.key
- --set=tls.ca_file=/etc/ysearch/tls/ca.crt
- --set=tls.server_name={{ $release }}
{{- end }}
{{- range $settings := list $top.Values.settings $role.settings }}
{{- range $name, $value := $settings }}
- {{ printf "--set=%s=%s" $name (kindIs "string" $value | ternary $value (toJson $value)) | quote }}
{{- end }}
{{- end }}
{{- end -}}
