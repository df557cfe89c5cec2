# Required. Built from deploy/Dockerfile, with a tag other than latest, or a digest.
image: ""
imagePullSecrets: []

# The runner does: dhmd COMMAND --resume ARGS -- INPUT OUTPUT
command: denoise # or fit
# Required. Each is a URL, or a path under /data if storage.claim is set.
input: ""
output: ""
# One quoted string for each word, as in ["--var", "flux", "--n-components", "5"].
args: []

storage:
  # A Secret. Every Pod gets its keys as variables, and as files in /etc/dhmd/storage.
  secret: ""
  # A ServiceAccount that your cloud ties to a role.
  serviceAccount: ""
  # A ReadWriteMany PersistentVolumeClaim, which every Pod mounts at /data.
  claim: ""

# Variables for every Pod, such as AWS_ENDPOINT_URL. Credentials belong in storage.secret.
env: {}

# Each cpu and memory is both the request and the limit. Memory is as 512Mi or 4Gi, not 4GB.
workers:
  replicas: 4
  # Whole cores. A worker runs one thread for each.
  cpu: 1
  # `dhmd plan` gives the figure for each thread.
  memory: 2Gi
  nodeSelector: {}
  tolerations: []

# The operator adds and removes workers by the scheduler's load.
autoscaling:
  enabled: false
  minimum: 1
  maximum: 16

scheduler:
  cpu: 1
  memory: 2Gi
  nodeSelector: {}
  tolerations: []

runner:
  cpu: 1
  memory: 2Gi
  nodeSelector: {}
  tolerations: []
  # How long each attempt waits for the scheduler, and then for a first worker.
  waitSeconds: 600
  # A runner that fails is restarted, even for bad input. After this long the job is ended.
  deadlineSeconds: 86400

# Whoever reaches a Dask scheduler can run code with the job's credentials.
networkPolicy:
  enabled: true
  # The app.kubernetes.io/name of the operator's Pod, which may reach the scheduler's HTTP port.
  operatorName: dask-kubernetes-operator

# The image's user. Change these to match the owner of the files in storage.claim.
user: 10001
group: 10001
