# Lariat and PostgreSQL on one machine. docs/install.md says what to put in .env.
name: lariat

services:
  lariat:
    build: .
    # DHCP's broadcasts do not cross Docker's bridge.
    network_mode: host
    environment:
      LARIAT_DATABASE_URL: postgres:///lariat?host=/run/postgresql&user=lariat
      # Apart from the URL, where some characters would need escaping.
      PGPASSWORD: ${POSTGRES_PASSWORD:?put one in .env}
      # Each of these is passed on only if it is set.
      LARIAT_INTERFACE:
      LARIAT_ADVERTISE:
      LARIAT_HTTP:
      LARIAT_HTTPS:
      LARIAT_NO_DNS:
      LARIAT_DNS_FORWARD:
      LARIAT_LOG:
      LARIAT_LOG_FORMAT:
      HTTPS_PROXY:
    volumes:
      - data:/var/lib/lariat
      - socket:/run/postgresql
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    # This only allows it. The image's executable has it as a file capability.
    cap_add: [NET_BIND_SERVICE]
    ulimits:
      nofile: 131072
    # To reap what git leaves.
    init: true
    restart: unless-stopped
    stop_grace_period: 20s
    healthcheck:
      test: [CMD, lariat, ready]
      interval: 10s
      timeout: 10s
      start_period: 1m
    depends_on:
      postgres:
        condition: service_healthy

  postgres:
    image: postgres:17
    # Lariat reaches it by its Unix socket.
    network_mode: none
    environment:
      POSTGRES_USER: lariat
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?put one in .env}
      # The image would trust whoever reaches the socket.
      POSTGRES_INITDB_ARGS: --auth=scram-sha-256
    volumes:
      - database:/var/lib/postgresql/data
      - socket:/var/run/postgresql
    shm_size: 256m
    restart: unless-stopped
    stop_grace_period: 1m
    healthcheck:
      # By TCP, since the server that the image runs while it makes the database has the socket too.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=lariat]
      interval: 5s
      timeout: 5s
      start_period: 1m

volumes:
  data:
  database:
  socket:
