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
  depends_on: [nats]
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
    image: ${NATS_IMAGE:-nats:2.15.3}
    command: [--jetstream, --store_dir=/data]
    volumes: ["log:/data"]
    networks: [bus]
    restart: unless-stopped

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
