# NATS and one process for each stage, against a cluster of yours. See docs/start/install.md.
#
#   docker compose up --build --scale build=4
name: sluice

x-worker: &worker
  image: sluice:dev
  pull_policy: never
  entrypoint: [sluice, serve, "--nats=nats://nats:4222", --key-file=/run/secrets/key, "--listen=:9440"]
  # A secret's file keeps its owner and mode.
  user: ${SLUICE_USER:-65532:65532}
  secrets: [key]
  networks: [bus]
  depends_on:
    nats: {condition: service_healthy}
  restart: unless-stopped
  stop_grace_period: 30s
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-with-cluster: &with-cluster
  <<: *worker
  secrets: [key, kubeconfig]
  networks: [bus, default]
  environment:
    KUBECONFIG: /run/secrets/kubeconfig
    RUNTIME_NAMESPACE: ${RUNTIME_NAMESPACE:-flux-system}

services:
  nats:
    image: nats:2.15.3-alpine
    command: [--jetstream, --store_dir=/data, --http_port=8222]
    volumes: ["log:/data"]
    networks: [bus]
    restart: unless-stopped
    healthcheck:
      test: [CMD, wget, -q, --spider, "http://127.0.0.1:8222/healthz"]
      interval: 2s
      start_period: 1m

  watch:
    <<: *with-cluster
    # The others use the image that this one builds.
    build: {context: ., dockerfile: deploy/Dockerfile}
    pull_policy: build
    command: [--stages=watch]
  fetch:
    <<: *with-cluster
    command: ["--stages=fetch,keys"]
  lookup:
    <<: *with-cluster
    command: [--stages=lookup]
  build:
    <<: *worker
    command: [--stages=build]
  patch:
    <<: *worker
    command: [--stages=patch]
  namespace:
    <<: *worker
    command: [--stages=namespace]
  postbuild:
    <<: *worker
    command: [--stages=postbuild]
  apply:
    <<: *with-cluster
    command: [--stages=apply]
  health:
    <<: *with-cluster
    command: [--stages=health]

networks:
  # NATS asks for no credentials here, so it has no published port and no way out.
  bus: {internal: true}

volumes:
  log:

secrets:
  key: {file: deploy/secrets/key}
  kubeconfig: {file: deploy/secrets/kubeconfig}
