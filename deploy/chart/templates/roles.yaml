{{- range $role, $values := .Values.roles }}
{{- $name := printf "%s-%s" $.Release.Name $role }}
{{- $labels := dict "app.kubernetes.io/name" "ysearch" "app.kubernetes.io/instance" $.Release.Name "app.kubernetes.io/component" $role | toJson }}
{{- $scheme := empty $.Values.tlsSecret | ternary "HTTP" "HTTPS" }}
---
apiVersion: apps/v1
kind: {{ empty $values.disk | ternary "Deployment" "StatefulSet" }}
metadata: { name: {{ $name }}, labels: {{ $labels }} }
spec:
  replicas: {{ $values.replicas }}
  selector: { matchLabels: {{ $labels }} }
  minReadySeconds: 5
  {{- if $values.disk }}
  serviceName: {{ $name }}
  # A pod's ordinal is a member's ID, and no member is ready before a majority runs.
  ordinals: { start: 1 }
  podManagementPolicy: Parallel
  volumeClaimTemplates:
    - metadata: { name: data }
      spec:
        accessModes: [ReadWriteOnce]
        resources: { requests: { storage: {{ $values.disk }} } }
        {{- with $.Values.storageClassName }}
        storageClassName: {{ quote . }}
        {{- end }}
  {{- end }}
  template:
    metadata: { labels: {{ $labels }} }
    spec:
      serviceAccountName: {{ quote $.Values.serviceAccountName }}
      automountServiceAccountToken: false
      # Their variables would start with YSEARCH_, as settings do.
      enableServiceLinks: false
      terminationGracePeriodSeconds: 60
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        fsGroup: 10001
        seccompProfile: { type: RuntimeDefault }
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector: { matchLabels: {{ $labels }} }
      containers:
        - name: ysearch
          image: {{ required "image is required" $.Values.image | quote }}
          args: {{- include "ysearch.arguments" (dict "top" $ "role" $role) | nindent 12 }}
          env:
            - { name: POD, valueFrom: { fieldRef: { fieldPath: metadata.name } } }
            - { name: TMPDIR, value: /var/lib/ysearch }
            {{- if eq $role "control" }}
            - name: ORDINAL
              valueFrom: { fieldRef: { fieldPath: "metadata.labels['apps.kubernetes.io/pod-index']" } }
            {{- end }}
          {{- with $.Values.environmentSecret }}
          envFrom: [{ secretRef: { name: {{ quote . }} } }]
          {{- end }}
          ports: [{ name: api, containerPort: 7420 }]
          startupProbe: { httpGet: { path: /healthz, port: api, scheme: {{ $scheme }} }, periodSeconds: 2, failureThreshold: 300 }
          livenessProbe: { httpGet: { path: /healthz, port: api, scheme: {{ $scheme }} }, timeoutSeconds: 5, failureThreshold: 6 }
          readinessProbe: { httpGet: { path: /readyz, port: api, scheme: {{ $scheme }} }, periodSeconds: 2 }
          {{- if not $values.disk }}
          # Callers learn from the Service that the pod is going, before it stops answering.
          lifecycle: { preStop: { exec: { command: [sleep, "10"] } } }
          {{- end }}
          resources: {{ toJson $values.resources }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: data, mountPath: /var/lib/ysearch }
            - { name: keys, mountPath: /etc/ysearch/keys, readOnly: true }
            {{- if $.Values.tlsSecret }}
            - { name: tls, mountPath: /etc/ysearch/tls, readOnly: true }
            {{- end }}
      volumes:
        - { name: keys, secret: { secretName: {{ required "keysSecret is required" $.Values.keysSecret | quote }} } }
        {{- with $.Values.tlsSecret }}
        - { name: tls, secret: { secretName: {{ quote . }} } }
        {{- end }}
        {{- if not $values.disk }}
        - { name: data, emptyDir: {} }
        {{- end }}
---
apiVersion: v1
kind: Service
metadata: { name: {{ eq $role "coordinator" | ternary $.Release.Name $name }}, labels: {{ $labels }} }
spec:
  selector: {{ $labels }}
  ports: [{ name: api, port: 7420 }]
  {{- if ne $role "coordinator" }}
  clusterIP: None
  publishNotReadyAddresses: {{ not (empty $values.disk) }}
  {{- end }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: { name: {{ $name }}, labels: {{ $labels }} }
spec:
  maxUnavailable: 1
  selector: { matchLabels: {{ $labels }} }
{{- end }}
