{{- if .Values.networkPolicy.enabled }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ quote .Release.Name }}
  namespace: {{ quote .Release.Namespace }}
spec:
  podSelector:
    matchLabels: {dask.org/cluster-name: {{ quote .Release.Name }}}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels: {dask.org/cluster-name: {{ quote .Release.Name }}}
    - from:
        - namespaceSelector: {}
          podSelector:
            matchLabels: {app.kubernetes.io/name: {{ quote .Values.networkPolicy.operatorName }}}
      ports:
        - {port: http-dashboard, protocol: TCP}
{{- end }}
