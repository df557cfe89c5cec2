{{- include "dhmd.checks" . -}}
{{- $replicas := int .Values.workers.replicas }}
{{- if .Values.autoscaling.enabled }}
{{- $replicas = $replicas | max .Values.autoscaling.minimum | min .Values.autoscaling.maximum }}
{{- end }}
apiVersion: kubernetes.dask.org/v1
kind: DaskJob
metadata:
  name: {{ quote .Release.Name }}
  namespace: {{ quote .Release.Namespace }}
  labels:
    app.kubernetes.io/name: dhmd
    app.kubernetes.io/instance: {{ quote .Release.Name }}
spec:
  job:
    metadata:
      annotations:
        # The operator does not replace a runner that is evicted.
        cluster-autoscaler.kubernetes.io/safe-to-evict: "false"
        karpenter.sh/do-not-disrupt: "true"
    spec:
      restartPolicy: OnFailure
      activeDeadlineSeconds: {{ int64 .Values.runner.deadlineSeconds }}
      {{- include "dhmd.pod" (dict "name" "runner" "values" .Values "own" .Values.runner "blasThreads" "$(POD_CORES)") | nindent 6 }}
          terminationMessagePath: /dev/termination-log
          command: [dhmd, {{ .Values.command }}]
          args:
            - --scheduler=$(DASK_SCHEDULER_ADDRESS)
            - --wait={{ int64 .Values.runner.waitSeconds }}
            - --resume
            - --summary-json=/dev/termination-log
            {{- range concat .Values.args (list "--" .Values.input .Values.output) }}
            - {{ include "dhmd.literal" . }}
            {{- end }}
  cluster:
    spec:
      worker:
        replicas: {{ $replicas }}
        spec:
          {{- include "dhmd.pod" (dict "name" "worker" "values" .Values "own" .Values.workers "blasThreads" "1") | nindent 10 }}
                - name: POD_MEMORY
                  valueFrom: {resourceFieldRef: {resource: limits.memory}}
              command: [dask, worker]
              args:
                # The operator removes a worker by this name.
                - --name=$(DASK_WORKER_NAME)
                - --nthreads=$(POD_CORES)
                - --memory-limit=$(POD_MEMORY)
                # Kubernetes restarts a worker, and a nanny would take memory that Dask counts on.
                - --no-nanny
                - --no-dashboard
                - --dashboard-address=127.0.0.1:0
      scheduler:
        spec:
          {{- include "dhmd.pod" (dict "name" "scheduler" "values" .Values "own" .Values.scheduler "blasThreads" "1") | nindent 10 }}
                - name: POD_IP
                  valueFrom: {fieldRef: {fieldPath: status.podIP}}
                # The operator scales through the API. The rest is Dask's default, less its proxy.
                - name: DASK_DISTRIBUTED__SCHEDULER__HTTP__ROUTES
                  value: >-
                    ["distributed.http.scheduler.api", "distributed.http.scheduler.prometheus",
                    "distributed.http.scheduler.info", "distributed.http.scheduler.json",
                    "distributed.http.health", "distributed.http.statics"]
              command: [dask, scheduler]
              args:
                - --host=$(POD_IP)
                - --port=8786
                # kubectl port-forward arrives on loopback.
                - --dashboard-address=$(POD_IP):8787,127.0.0.1:8787
              ports:
                - {name: tcp-comm, containerPort: 8786, protocol: TCP}
                - {name: http-dashboard, containerPort: 8787, protocol: TCP}
              # Not /health, which a scheduler that is busy with a graph answers late.
              readinessProbe:
                tcpSocket: {port: http-dashboard}
                periodSeconds: 2
        service:
          type: ClusterIP
          selector:
            dask.org/cluster-name: {{ quote .Release.Name }}
            dask.org/component: scheduler
          ports:
            - {name: tcp-comm, port: 8786, targetPort: tcp-comm, protocol: TCP}
            - {name: http-dashboard, port: 8787, targetPort: http-dashboard, protocol: TCP}
