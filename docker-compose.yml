# The whole system on one machine. docs/deployment.md is its manual.
#
#   docker compose up --build --detach --scale worker=2

x-unlearnd: &unlearnd
  build: .
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

services:
  kafka:
    image: apache/kafka:4.1.1
    restart: unless-stopped
    ports: ["127.0.0.1:9092:9092"]
    volumes: ["kafka:/var/lib/kafka/data"]
    environment:
      CLUSTER_ID: dW5sZWFybmQtY29tcG9zZQ
      KAFKA_NODE_ID: "1"
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_LISTENERS: INSIDE://kafka:19092,OUTSIDE://kafka:9092,CONTROLLER://kafka:19093
      KAFKA_ADVERTISED_LISTENERS: INSIDE://kafka:19092,OUTSIDE://127.0.0.1:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: INSIDE:PLAINTEXT,OUTSIDE:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: INSIDE
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@kafka:19093
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: "1"
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: "1"
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: "1"
      # The default, five minutes, is too slow for the demo's erase_within.
      KAFKA_LOG_RETENTION_CHECK_INTERVAL_MS: "15000"
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-topics.sh, --bootstrap-server, "kafka:19092", --list]
      interval: 15s
      timeout: 30s
      start_period: 2m

  # Makes the secrets file and a random HTTP token, once.
  setup:
    <<: *unlearnd
    volumes: ["secrets:/secrets", "token:/token"]
    entrypoint: [sh, -ec]
    command:
      - |
        test -f /secrets/secrets.json || unlearnd secrets new /secrets/secrets.json
        test -s /token/value || python -c 'import secrets; print(secrets.token_hex())' > /token/value
    healthcheck: {disable: true}

  worker:
    <<: *unlearnd
    restart: unless-stopped
    stop_grace_period: 30s
    depends_on:
      kafka: {condition: service_healthy}
      setup: {condition: service_completed_successfully}
    ports: ["127.0.0.1:8350-8357:8350"] # each worker gets one of the range
    volumes:
      - ./deploy/unlearnd.toml:/config/unlearnd.toml:ro
      - secrets:/secrets:ro
      - token:/token:ro
    environment:
      UNLEARND_CONFIG: /config/unlearnd.toml
      UNLEARND_KAFKA: kafka:19092
      UNLEARND_SECRETS: /secrets/secrets.json
    entrypoint: [sh, -ec]
    command:
      - |
        export UNLEARND_TOKEN="$$(cat /token/value)"
        exec unlearnd serve --host 0.0.0.0 --port 8350 --log-format json
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8350/healthz')"]
      interval: 10s
      timeout: 10s
      start_period: 2m

  producer:
    <<: *unlearnd
    restart: unless-stopped
    depends_on:
      worker: {condition: service_healthy} # by then, the topics exist
    command: [demo, --url, "kafka://kafka:19092"]
    healthcheck: {disable: true}

  prometheus:
    image: prom/prometheus:v3.5.0
    restart: unless-stopped
    depends_on:
      setup: {condition: service_completed_successfully}
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ./deploy/prometheus:/etc/prometheus:ro
      - token:/token:ro
      - prometheus:/prometheus
    healthcheck:
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:9090/-/ready"]
      interval: 10s
      start_period: 1m

  grafana:
    image: grafana/grafana:12.1.1
    restart: unless-stopped
    depends_on:
      prometheus: {condition: service_healthy}
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - ./deploy/grafana/datasources:/etc/grafana/provisioning/datasources:ro
      - ./deploy/grafana/dashboards:/etc/grafana/provisioning/dashboards:ro
      - grafana:/var/lib/grafana
    environment:
      # Anyone on this machine may look, and there is no account with a default password.
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_ANONYMOUS_ORG_ROLE: Viewer
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION: "true"
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/provisioning/dashboards/unlearnd.json
    healthcheck:
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:3000/api/health"]
      interval: 10s
      start_period: 1m

volumes:
  kafka:
  secrets:
  token:
  prometheus:
  grafana:
