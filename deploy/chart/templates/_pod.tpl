{{/* A string that reaches the process as it is. Kubernetes expands $(NAME), and reads $$ as $. */}}
{{- define "dhmd.literal" -}}
{{ replace "$" "$$" . | toJson }}
{{- end }}

{{/*
What the three kinds of Pod share. It takes the values, and those of one kind as `own`.
It ends inside the container's `env`, so the caller can add variables, and then other fields.
*/}}
{{- define "dhmd.pod" -}}
{{- $storage := .values.storage -}}
{{- with $storage.serviceAccount -}}
serviceAccountName: {{ quote . }}
{{ end -}}
automountServiceAccountToken: false
{{- /* A Service named dask-something would set DASK_ variables, which Dask reads as settings. */}}
enableServiceLinks: false
{{- with .values.imagePullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ quote . }}
  {{- end }}
{{- end }}
{{- with .own.nodeSelector }}
nodeSelector: {{ toJson . }}
{{- end }}
{{- with .own.tolerations }}
tolerations: {{ toJson . }}
{{- end }}
securityContext:
  runAsNonRoot: true
  runAsUser: {{ int64 .values.user }}
  runAsGroup: {{ int64 .values.group }}
  seccompProfile: {type: RuntimeDefault}
volumes:
  - name: scratch
    emptyDir: {}
  {{- with $storage.secret }}
  - name: credentials
    secret: {secretName: {{ quote . }}}
  {{- end }}
  {{- with $storage.claim }}
  - name: data
    persistentVolumeClaim: {claimName: {{ quote . }}}
  {{- end }}
containers:
  - name: {{ .name }}
    image: {{ quote .values.image }}
    securityContext:
      allowPrivilegeEscalation: false
      readOnlyRootFilesystem: true
      capabilities: {drop: [ALL]}
    terminationMessagePolicy: FallbackToLogsOnError
    {{- $resources := dict "cpu" (toString .own.cpu) "memory" .own.memory }}
    resources: {{ dict "requests" $resources "limits" $resources | toJson }}
    volumeMounts:
      - {name: scratch, mountPath: /tmp}
      {{- if $storage.secret }}
      - {name: credentials, mountPath: /etc/dhmd/storage, readOnly: true}
      {{- end }}
      {{- if $storage.claim }}
      - {name: data, mountPath: /data}
      {{- end }}
    {{- with $storage.secret }}
    envFrom:
      - secretRef: {name: {{ quote . }}}
    {{- end }}
    env:
      - {name: HOME, value: /tmp}
      {{- range $name, $value := .values.env }}
      - {name: {{ quote $name }}, value: {{ include "dhmd.literal" $value }}}
      {{- end }}
      - name: POD_CORES
        valueFrom: {resourceFieldRef: {resource: limits.cpu}}
      {{- /* BLAS would count the cores of the node, not those of the Pod. */}}
      {{- range list "OMP" "OPENBLAS" "MKL" }}
      - {name: {{ . }}_NUM_THREADS, value: {{ quote $.blasThreads }}}
      {{- end }}
{{- end }}
