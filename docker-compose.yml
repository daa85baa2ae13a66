# Berth, one role a container, on a local control plane: docker compose up --scale worker=4
# docs/sandbox.md explains it.
name: berth

x-environment: &environment
  KUBECONFIG: /var/lib/berth/kube/config
  BERTH_REDIS_URL: redis://redis:6379/0

x-role: &role
  build:
    context: .
    target: berth
  init: true
  restart: unless-stopped
  stop_grace_period: 20s
  environment: *environment
  volumes:
    - kubeconfig:/var/lib/berth/kube:ro
  depends_on:
    sandbox: {condition: service_healthy, restart: true}
    redis: {condition: service_healthy}

services:
  sandbox:
    build:
      context: .
      target: sandbox
    init: true
    command:
      - sandbox
      - --address=0.0.0.0
      - --port=6443
      - --host=sandbox
      - --write-kubeconfig=/var/lib/berth/kube/config
      - --nodes=6
    environment:
      KUBECONFIG: /var/lib/berth/kube/config
    volumes:
      - kubeconfig:/var/lib/berth/kube
    healthcheck:
      test: [CMD, kubectl, get, --raw=/readyz]
      interval: 3s
      start_period: 2m

  redis:
    image: redis:8
    command: [redis-server, --port, "6379", --dir, /data, --appendonly, "yes", --maxmemory-policy, noeviction]
    restart: unless-stopped
    volumes:
      - redis:/data
    healthcheck:
      test: [CMD, redis-cli, -e, -p, "6379", ping]
      interval: 3s
      start_period: 1m
    depends_on:
      # A restarted sandbox is a new cluster, and a restarted Redis makes Berth rebuild its ledger.
      sandbox: {condition: service_started, restart: true}

  watcher:
    <<: *role
    command: [watcher]

  worker:
    <<: *role
    command: [worker]
    environment:
      <<: *environment
      BERTH_WORKERS: "1"

  # Further workers for one lane: docker compose up --scale search=2
  search:
    <<: *role
    command: [worker, --lanes=search, --workers=1]
    deploy: {replicas: 0}

  server:
    <<: *role
    command: [server]
    environment:
      <<: *environment
      BERTH_HTTP_ADDRESS: 0.0.0.0
      BERTH_HTTP_PORT: "10299"
    ports:
      - 127.0.0.1:10299:10299

  flower:
    <<: *role
    command: [flower]
    environment:
      BERTH_REDIS_URL: redis://redis:6379/0
      BERTH_FLOWER_ADDRESS: 0.0.0.0
      BERTH_FLOWER_PORT: "5555"
      BERTH_FLOWER_PASSWORD_FILE: /var/lib/berth/flower/password
    volumes:
      - flower:/var/lib/berth/flower
    ports:
      - 127.0.0.1:5555:5555

volumes:
  flower:
  kubeconfig:
  redis:
