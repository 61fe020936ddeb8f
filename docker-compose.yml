# Marina as a cluster. docs/operating.md has the steps.
#
#   docker compose up --detach --build --scale engine=2 --scale router=2
#   docker compose exec management cat /secrets/marina/admin-token

name: marina

x-environment: &environment
  MARINA_DATABASE: postgresql://marina@postgres/marina
  MARINA_KEY_FILE: /secrets/marina/key
  PGPASSFILE: /secrets/marina/pgpass

x-logging: &logging
  driver: local # which rotates, unlike Docker's default

x-hardened: &hardened
  logging: *logging
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-node: &node
  <<: *hardened
  image: marina
  pull_policy: never
  environment: *environment
  volumes:
    - marina-secrets:/secrets/marina:ro
  init: true
  restart: unless-stopped
  stop_grace_period: 45s
  shm_size: 512m # for Ray's object store
  healthcheck:
    # The supervisor touches this file while it reaches the database and its processes are well.
    test: [CMD-SHELL, "find /data/healthy -newermt '-15 seconds' | grep -q ."]
    interval: 5s
    start_period: 60s

services:
  secrets:
    <<: *hardened
    image: marina
    pull_policy: build # never a stranger's image of that name
    build: { context: ., dockerfile: deploy/Dockerfile, target: marina }
    command: [marina, make-secrets, /secrets]
    environment:
      MARINA_PUBLIC_URL: &public-url ${MARINA_PUBLIC_URL:-https://localhost:8443}
    network_mode: none
    volumes:
      - marina-secrets:/secrets/marina
      - database-secrets:/secrets/database
      - tls-secrets:/secrets/tls

  postgres:
    image: postgres:15-trixie # another Debian may sort text differently, which breaks indexes
    logging: *logging
    # Enough for some 40 engines and as many routers.
    command: [postgres, -c, max_connections=500, -c, shared_buffers=512MB]
    environment:
      POSTGRES_USER: marina
      POSTGRES_PASSWORD_FILE: /secrets/database/password
    volumes:
      - database:/var/lib/postgresql/data
      - database-secrets:/secrets/database:ro
    depends_on:
      secrets: { condition: service_completed_successfully }
    restart: unless-stopped
    stop_grace_period: 60s # for its last checkpoint
    shm_size: 256m
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, marina]
      interval: 2s
      start_period: 60s

  head:
    <<: *node
    command: [marina, node, --join, "head:6379", --role, head]
    depends_on:
      postgres: { condition: service_healthy }

  management:
    <<: *node
    command: [marina, node, --join, "head:6379", --role, management, --admin-host, 0.0.0.0]
    environment:
      <<: *environment
      MARINA_ADMIN_TOKEN_FILE: /secrets/marina/admin-token
      MARINA_BALANCER: /run/haproxy/admin.sock
      MARINA_PUBLIC_URL: *public-url
      MARINA_ROUTERS: "${MARINA_ROUTERS:-2:}"
      MARINA_SMTP_URL: ${MARINA_SMTP_URL:-}
      MARINA_MAIL_FROM: ${MARINA_MAIL_FROM:-}
      MARINA_CALLBACK_NETWORKS: ${MARINA_CALLBACK_NETWORKS:-}
    volumes:
      - marina-secrets:/secrets/marina:ro
      - balancer-socket:/run/haproxy
    ports:
      - "127.0.0.1:8081:8081" # plain HTTP, so for this machine only
    depends_on:
      head: { condition: service_healthy }

  engine:
    <<: *node
    command: [marina, node, --join, "head:6379", --role, engine]
    environment:
      <<: *environment
      MARINA_ENGINES: ${MARINA_ENGINES:-}
    depends_on:
      management: { condition: service_healthy }

  router:
    <<: *node
    command: [marina, node, --join, "head:6379", --role, router]
    depends_on:
      management: { condition: service_healthy }

  haproxy:
    <<: *hardened
    build: { context: ., dockerfile: deploy/Dockerfile, target: balancer }
    command: [haproxy, -db, -f, /etc/haproxy/haproxy.cfg, -f, /run/haproxy]
    environment:
      MARINA_BALANCER: /run/haproxy/admin.sock
      MARINA_CERTIFICATE: /secrets/tls/marina.pem
    volumes:
      - ./deploy/haproxy.cfg:/etc/haproxy/haproxy.cfg:ro
      - tls-secrets:/secrets/tls:ro
      - balancer-socket:/run/haproxy
    ports:
      - "${MARINA_PUBLISH:-127.0.0.1:8443}:8443"
    depends_on:
      secrets: { condition: service_completed_successfully }
    init: true
    restart: unless-stopped
    healthcheck:
      test: [CMD, curl, --fail, --silent, --insecure, "https://127.0.0.1:8443/healthz"]
      interval: 5s
      start_period: 120s

volumes:
  database:
  marina-secrets:
  database-secrets:
  tls-secrets:
  balancer-socket:
