# The image that scripts/package makes. Required.
image: ""
imagePullSecrets: []
replicas: 2
# "[::]:8420" on a cluster with IPv6.
listen: 0.0.0.0:8420
resources:
  requests: {cpu: 250m, memory: 256Mi}
  limits: {memory: 2Gi}

secrets:
  # Its keys become variables: HOTBED_DATABASE_URL, and AWS's own for the bucket.
  variables: hotbed-variables
  # Has `secrets.key`: 64 hexadecimal digits.
  key: hotbed-key
  # Of the type kubernetes.io/dockerconfigjson, for pushing to the repository.
  registry: ""
  # Has `ca.pem`, for a database such as RDS, whose authority is not a public one. Add
  # `sslrootcert=/etc/hotbed/database/ca.pem` to the database's URL.
  databaseAuthority: ""

# The Docker engine that builds images, such as tcp://builder.internal:2376. No run goes to it.
builder:
  host: ""
  # Has `ca.pem`, `cert.pem` and `key.pem`.
  tlsSecret: ""

sandboxes:
  # RELEASE-sandboxes unless given. It is not the service's own, whose secrets any pod there could mount.
  namespace: ""
  createNamespace: true

serviceAccount:
  annotations: {}
service:
  type: ClusterIP
  port: 8420

# Each replica's config.yaml. `files` and `kubernetes.repository` are required.
config:
  files: ""
  slots: 16
  kubernetes:
    repository: ""
    isolation: interfaces_down

# Longer than `drain` in config.yaml, by the time that it takes to save the sessions.
terminationGracePeriodSeconds: 990
nodeSelector: {}
tolerations: []
