{{- if .Values.autoscaling.enabled }}
apiVersion: kubernetes.dask.org/v1
kind: DaskAutoscaler
metadata:
  name: {{ quote .Release.Name }}
  namespace: {{ quote .Release.Namespace }}
spec:
  cluster: {{ quote .Release.Name }}
  minimum: {{ int .Values.autoscaling.minimum }}
  maximum: {{ int .Values.autoscaling.maximum }}
{{- end }}
