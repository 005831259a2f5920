# Required: an image built from deploy/Dockerfile, and the bucket, such as s3://my-bucket/search.
image: ""
store: ""
# Required: a Secret whose entry `keys` is the keys file.
keysSecret: ""
# A Secret with tls.crt, tls.key and ca.crt. The certificate must name the release's Service.
tlsSecret: ""
# A Secret of variables, such as AWS_ACCESS_KEY_ID.
environmentSecret: ""
serviceAccountName: default
storageClassName: ""

# For every role, as with --set. A role may have `settings` of its own.
settings:
  telemetry.log_format: json

# A role with a `disk` is a StatefulSet. To change the number of control members, see docs/cluster.md.
roles:
  control: { replicas: 3, disk: 10Gi, resources: { requests: { cpu: 500m, memory: 1Gi } } }
  builder: { replicas: 2, disk: 20Gi, resources: { requests: { cpu: 1, memory: 2Gi } } }
  worker: { replicas: 2, resources: { requests: { cpu: 1, memory: 1Gi } } }
  coordinator: { replicas: 2, resources: { requests: { cpu: 500m, memory: 512Mi } } }
  compactor: { replicas: 1, resources: { requests: { cpu: 500m, memory: 1Gi } } }
  matcher: { replicas: 1, resources: { requests: { cpu: 500m, memory: 1Gi } } }
