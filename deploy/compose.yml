# A whole cluster on one machine, with its bucket in MinIO. docs/deployment.md has the steps.
name: ysearch

x-server: &server
  image: ysearch
  build: { context: .., dockerfile: deploy/Dockerfile }
  restart: unless-stopped
  stop_grace_period: 30s
  depends_on: [minio]
  secrets: [keys]
  environment:
    YSEARCH_AUTH__KEYS_FILE: /run/secrets/keys
    AWS_ENDPOINT_URL: http://minio:9000
    AWS_ALLOW_HTTP: "true"
    AWS_REGION: us-east-1
    AWS_ACCESS_KEY_ID: ysearch
    AWS_SECRET_ACCESS_KEY: ${MINIO_PASSWORD:?choose one, as with openssl rand -hex 16}

services:
  minio:
    image: minio/minio
    restart: unless-stopped
    working_dir: /data
    entrypoint: [sh, -c]
    command: ["mkdir -p ysearch && exec minio server ."]
    environment:
      MINIO_ROOT_USER: ysearch
      MINIO_ROOT_PASSWORD: ${MINIO_PASSWORD}
      MINIO_UPDATE: "off"
      MINIO_BROWSER: "off"
    volumes: ["minio:/data"]

  control-1:
    <<: *server
    command: >-
      control --listen control-1:7420 --store s3://ysearch
      --id 1 --peers 1=control-1:7420,2=control-2:7420,3=control-3:7420
    volumes: ["control-1:/var/lib/ysearch"]

  control-2:
    <<: *server
    command: >-
      control --listen control-2:7420 --store s3://ysearch
      --id 2 --peers 1=control-1:7420,2=control-2:7420,3=control-3:7420
    volumes: ["control-2:/var/lib/ysearch"]

  control-3:
    <<: *server
    command: >-
      control --listen control-3:7420 --store s3://ysearch
      --id 3 --peers 1=control-1:7420,2=control-2:7420,3=control-3:7420
    volumes: ["control-3:/var/lib/ysearch"]

  builder:
    <<: *server
    command: >-
      builder --listen builder:7420 --store s3://ysearch
      --control control-1:7420,control-2:7420,control-3:7420
    volumes: ["builder:/var/lib/ysearch"]

  worker:
    <<: *server
    command: >-
      worker --listen worker:7420 --store s3://ysearch

  compactor:
    <<: *server
    command: >-
      compactor --listen compactor:7420 --store s3://ysearch
      --control control-1:7420,control-2:7420,control-3:7420

  matcher:
    <<: *server
    command: >-
      matcher --listen matcher:7420 --store s3://ysearch
      --control control-1:7420,control-2:7420,control-3:7420

  coordinator:
    <<: *server
    command: >-
      coordinator --listen coordinator:7420 --store s3://ysearch
      --control control-1:7420,control-2:7420,control-3:7420
      --builders builder:7420 --workers worker:7420 --matchers matcher:7420
    ports: ["127.0.0.1:7420:7420"]

secrets:
  keys: { environment: YSEARCH_KEYS }

volumes: { minio: {}, control-1: {}, control-2: {}, control-3: {}, builder: {} }
