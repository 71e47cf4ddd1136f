# The whole system on one machine. docs/how-to/deploy.md says how to make the passwords and the first model.
name: dubio

x-dubio: &dubio
  image: dubio
  pull_policy: never
  init: true
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  volumes: ["home:/var/lib/dubio"]
  secrets: [redis, postgres]
  environment:
    DUBIO_BOOTSTRAP: kafka:19092
    DUBIO_REDIS: redis://redis:6379
    DUBIO_REDIS_PASSWORD_FILE: /run/secrets/redis
    DUBIO_DATABASE: postgresql://dubio@postgres/dubio
    DUBIO_DATABASE_PASSWORD_FILE: /run/secrets/postgres

x-service: &service
  <<: *dubio
  restart: unless-stopped
  stop_grace_period: 1m
  logging: {driver: local}
  depends_on:
    topics: {condition: service_completed_successfully}
    redis: {condition: service_healthy}
    postgres: {condition: service_healthy}
  healthcheck:
    test: [CMD, python, -c, "import urllib.request as web; web.urlopen('http://127.0.0.1:8401/readyz')"]
    start_period: 2m

services:
  kafka:
    image: apache/kafka:4.1.2
    restart: unless-stopped
    stop_grace_period: 1m
    ports: ["127.0.0.1:9092:9092"]
    volumes: ["kafka:/var/lib/kafka/data"]
    # The reasons for these settings are in local/recipes.py.
    environment:
      CLUSTER_ID: ZHViaW8tb24tY29tcG9zZQ
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_NODE_ID: 1
      KAFKA_LISTENERS: INSIDE://:19092,HOST://:9092,CONTROLLER://localhost:19093
      KAFKA_ADVERTISED_LISTENERS: INSIDE://kafka:19092,HOST://127.0.0.1:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: INSIDE:PLAINTEXT,HOST:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: INSIDE
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:19093
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_OFFSETS_RETENTION_MINUTES: 100800
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_TRANSACTION_ABORT_TIMED_OUT_TRANSACTION_CLEANUP_INTERVAL_MS: 1000
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-broker-api-versions.sh, --bootstrap-server, "kafka:19092"]
      start_period: 2m

  redis:
    image: redis:7.2
    restart: unless-stopped
    user: redis
    volumes: ["redis:/data"]
    secrets: [redis]
    # On standard input, the password stays out of the list of processes. An empty one stops the server.
    command:
      - sh
      - -c
      - |
        exec redis-server - <<END
        requirepass $$(cat /run/secrets/redis)
        appendonly yes
        save ""
        maxmemory-policy noeviction
        END
    healthcheck:
      test: [CMD-SHELL, "REDISCLI_AUTH=$$(cat /run/secrets/redis) redis-cli ping | grep -q PONG"]
      interval: 5s
      start_period: 5m

  postgres:
    image: postgres:17
    restart: unless-stopped
    volumes: ["postgres:/var/lib/postgresql/data"]
    secrets: [postgres]
    environment:
      POSTGRES_USER: dubio
      POSTGRES_PASSWORD_FILE: /run/secrets/postgres
    healthcheck:
      # Over TCP: on the socket, the server that sets the database up would answer too.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=dubio]
      interval: 5s
      start_period: 1m

  # It builds the image for all, and runs other commands too: `docker compose run --rm topics doctor`.
  topics:
    <<: *dubio
    build:
      context: ..
      dockerfile: infra/Dockerfile
      args:
        TORCH: ${TORCH:-cpu}
    command: [topics]
    depends_on:
      kafka: {condition: service_healthy}

  # Each takes its instance's name from its container, which a restart keeps.
  scorer:
    <<: *service
    command: [score, --metrics-host=0.0.0.0, --metrics-port=8401, --log-format=json]
    deploy: {replicas: 2}

  # Each replica gets one of these ports. Their spools share the home, so either forwards what the other leaves.
  serve:
    <<: *service
    command: [serve, --host=0.0.0.0, --metrics-host=0.0.0.0, --metrics-port=8401, --log-format=json]
    ports: ["127.0.0.1:8500-8501:8500"]
    deploy: {replicas: 2}

  feedback:
    <<: *service
    command: [feedback, --metrics-host=0.0.0.0, --metrics-port=8401, --log-format=json]

  console:
    <<: *service
    command: [console, --host=0.0.0.0, "--public-url=http://127.0.0.1:8400", --log-format=json]
    ports: ["127.0.0.1:8400:8400"]
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as web; web.urlopen('http://127.0.0.1:8400/health')"]
      start_period: 2m

  prometheus:
    image: prom/prometheus:v3.5.0
    restart: unless-stopped
    command: [--config.file=/etc/prometheus/prometheus.yaml, --storage.tsdb.path=/prometheus]
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ./monitoring/prometheus.yaml:/etc/prometheus/prometheus.yaml:ro
      - ./monitoring/alerts.yaml:/etc/prometheus/alerts.yaml:ro
      - prometheus:/prometheus

  grafana:
    image: grafana/grafana:12.2.0
    restart: unless-stopped
    ports: ["127.0.0.1:3000:3000"]
    secrets: [grafana]
    volumes:
      - ./monitoring/grafana-datasources.yaml:/etc/grafana/provisioning/datasources/dubio.yaml:ro
      - ./monitoring/grafana-dashboards.yaml:/etc/grafana/provisioning/dashboards/dubio.yaml:ro
      - ./monitoring/dashboard.json:/etc/grafana/dashboards/dubio.json:ro
      - grafana:/var/lib/grafana
    environment:
      GF_SECURITY_ADMIN_PASSWORD__FILE: /run/secrets/grafana
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/dubio.json
      # Each of these would call out.
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      GF_ANALYTICS_CHECK_FOR_PLUGIN_UPDATES: "false"
      GF_NEWS_NEWS_FEED_ENABLED: "false"
      GF_PLUGINS_PLUGIN_ADMIN_ENABLED: "false"
      GF_PLUGINS_PREINSTALL_DISABLED: "true"
      GF_PLUGINS_PUBLIC_KEY_RETRIEVAL_DISABLED: "true"
      GF_SECURITY_DISABLE_GRAVATAR: "true"
      GF_SNAPSHOTS_EXTERNAL_ENABLED: "false"

secrets:
  redis: {file: ../.dubio/secrets/redis}
  postgres: {file: ../.dubio/secrets/postgres}
  grafana: {file: ../.dubio/secrets/grafana}

volumes:
  home:
  kafka:
  redis:
  postgres:
  prometheus:
  grafana:
