{{/* What values.schema.json cannot express, or could refuse only without saying why. */}}
{{- define "dhmd.checks" -}}
{{- $values := .Values }}

{{- /* The operator names a Service NAME-scheduler, and fails late if it cannot. */}}
{{- if not (regexMatch "^[a-z]([-a-z0-9]{0,51}[a-z0-9])?$" .Release.Name) }}
  {{- fail "the release name must start with a letter, and be at most 53 of a-z, 0-9 and -" }}
{{- end }}

{{- if or (hasSuffix ":latest" $values.image) (not (regexMatch ":[^/]+$" $values.image)) }}
  {{- fail "image needs a digest, or a tag other than latest, so that every Pod gets one version" }}
{{- end }}

{{- if gt (int $values.autoscaling.minimum) (int $values.autoscaling.maximum) }}
  {{- fail "autoscaling.minimum is above autoscaling.maximum" }}
{{- end }}

{{- $texts := dict "input" $values.input "output" $values.output }}
{{- range $index, $word := $values.args }}
  {{- $_ := set $texts (printf "args[%d]" $index) $word }}
{{- end }}
{{- range $name, $value := $values.env }}
  {{- $_ := set $texts (printf "env.%s" $name) $value }}
{{- end }}
{{- /* In a URL, before a proxy's bare host, as a web server's only user, or among options. */}}
{{- $inUrl := "//[^/@]*:([^/@]*|[0-9]*[^0-9/@][^@]*)@|^[^/@:]+:[^/@]+@|https?://[^/?]+@" }}
{{- $inOptions := "(?i)(secret|password|passwd|accountkey|account_key)[\"']?\\s*[:=]" }}
{{- range $key, $text := $texts }}
  {{- if or (regexMatch $inUrl $text) (regexMatch $inOptions $text) }}
    {{- fail (printf "%s holds a password, which the Pod would show; use storage.secret" $key) }}
  {{- end }}
{{- end }}

{{- range $key := list "input" "output" }}
  {{- $location := get $values $key | trimPrefix "file://" }}
  {{- $isUrl := regexMatch "^[a-z][a-z0-9+]*://[^/]" $location }}
  {{- if not (or $isUrl (and $values.storage.claim (hasPrefix "/data/" (clean $location)))) }}
    {{- fail (printf "%s must be a URL, or a path under /data with storage.claim set" $key) }}
  {{- end }}
{{- end }}
{{- if and (eq $values.command "denoise") (not (regexMatch "(?i)\\.(zarr|nc)/?$" $values.output)) }}
  {{- fail "output must end in .zarr or .nc" }}
{{- end }}

{{- range $index, $word := $values.args }}
  {{- if regexMatch "^--[a-z-]+ " $word }}
    {{- fail (printf "args[%d] holds an option and its value; make them two items" $index) }}
  {{- end }}
  {{- with regexFind "^--(scheduler|workers|threads|memory-limit|dashboard|wait)?(=|$)" $word }}
    {{- fail (printf "args has %s, which the chart sets; see workers and runner" .) }}
  {{- end }}
{{- end }}

{{- range $name, $_ := $values.env }}
  {{- $keys := "(SECRET|SECRET_ACCESS|ACCOUNT|API|PRIVATE)_?KEY" }}
  {{- $words := "SECRET|PASSWORD|PASSWD|PASSPHRASE|(^|_)(PASS|SAS)|TOKEN|CONNECTION_STRING" }}
  {{- if regexMatch (printf "(%s|%s)$" $words $keys) (upper $name) }}
    {{- fail (printf "env.%s is a credential, which the Pods would show; use storage.secret" $name) }}
  {{- end }}
  {{- $ours := "HOME|POD_(CORES|MEMORY|IP)|(OMP|OPENBLAS|MKL)_NUM_THREADS" }}
  {{- $dasks := "SCHEDULER_ADDRESS|WORKER_NAME|DISTRIBUTED__SCHEDULER__HTTP__ROUTES" }}
  {{- if regexMatch (printf "^(%s|DASK_(%s))$" $ours $dasks) $name }}
    {{- fail (printf "env.%s is set by the chart or the operator; leave it out" $name) }}
  {{- end }}
{{- end }}
{{- end }}
