# The demo, with Prometheus, Alertmanager and Grafana:  docker compose up
# On real GPUs:  docker compose -f docker-compose.yml -f deploy/compose/gpus.yml up
# Data stays in volumes until:  docker compose down -v
# After a change in alerts/:  docker compose restart prometheus alertmanager
name: gpuvitals

x-confined: &confined
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-probe: &probe
  interval: 30s
  timeout: 10s
  start_period: 1m

services:
  exporter:
    <<: *confined
    build: .
    command: [demo, "--scenario=${SCENARIO:-healthy}"]
    environment:
      GPUVITALS_WEB_LISTEN_ADDRESS: ":10445"
    init: true
    read_only: true
    tmpfs: [/tmp]
    ports: ["127.0.0.1:10445:10445"]
    healthcheck:
      <<: *probe
      test: [CMD, python, -c, &get "import sys, urllib.request as r; r.build_opener(r.ProxyHandler({})).open(sys.argv[1])", "http://127.0.0.1:10445/-/ready"]

  prometheus:
    <<: *confined
    image: prom/prometheus:v3.5.0
    command:
      - --config.file=/etc/gpuvitals/deploy/prometheus/prometheus.yml
      - --storage.tsdb.path=/prometheus
      - --web.external-url=http://localhost:9090
      - --enable-feature=exemplar-storage
    volumes:
      - ./deploy/prometheus:/etc/gpuvitals/deploy/prometheus:ro
      - ./alerts:/etc/gpuvitals/alerts:ro
      - prometheus:/prometheus
    ports: ["127.0.0.1:9090:9090"]
    healthcheck:
      <<: *probe
      test: [CMD, wget, -q, -Y, "off", -O, /dev/null, "http://127.0.0.1:9090/-/ready"]

  alertmanager:
    <<: *confined
    image: prom/alertmanager:v0.28.1
    command:
      - --config.file=/etc/gpuvitals/alerts/alertmanager.yml
      - --storage.path=/alertmanager
      - --web.external-url=http://localhost:9093
      - --cluster.listen-address=
    volumes:
      - ./alerts:/etc/gpuvitals/alerts:ro
      # To page people, also mount your secrets at /etc/alertmanager/secrets: see docs/routing.md.
      - alertmanager:/alertmanager
    ports: ["127.0.0.1:9093:9093"]
    healthcheck:
      <<: *probe
      test: [CMD, wget, -q, -Y, "off", -O, /dev/null, "http://127.0.0.1:9093/-/ready"]

  # Prints the notifications: docker compose logs -f webhook
  webhook:
    <<: *confined
    build: .
    command: [webhook]
    read_only: true
    # alerts/alertmanager.yml sends to 127.0.0.1, so the two share a network stack.
    network_mode: service:alertmanager
    depends_on:
      alertmanager: {condition: service_started, restart: true}
    healthcheck:
      <<: *probe
      test: [CMD, python, -c, *get, "http://127.0.0.1:10446/-/healthy"]

  grafana:
    <<: *confined
    image: grafana/grafana:12.1.1
    environment:
      PROMETHEUS_URL: http://prometheus:9090
      GPUVITALS_DASHBOARDS: /etc/gpuvitals/dashboards
      # The user `admin` is made only once you give it a password. Grafana ignores empty values.
      # Once that user exists, the variable has no effect.
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_ADMIN_PASSWORD:-}
      GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION: ${GRAFANA_ADMIN_PASSWORD:+false}
    volumes:
      - ./deploy/grafana/grafana.ini:/etc/grafana/grafana.ini:ro
      - ./deploy/grafana/provisioning:/etc/grafana/provisioning:ro
      - ./dashboards:/etc/gpuvitals/dashboards:ro
      - grafana:/var/lib/grafana
    ports: ["127.0.0.1:3000:3000"]
    healthcheck:
      <<: *probe
      test: [CMD, wget, -q, -Y, "off", -O, /dev/null, "http://127.0.0.1:3000/api/health"]

volumes:
  alertmanager:
  grafana:
  prometheus:
