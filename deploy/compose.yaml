# TRITONE_API_KEY=... docker compose -f deploy/compose.yaml up --build
name: tritone

services:
  tritone:
    image: tritone
    build:
      context: ..
      dockerfile: deploy/Dockerfile
    environment:
      # These come from your shell, if it sets them.
      TRITONE_API_KEY: # it starts only with this, or with the next set to true
      TRITONE_ALLOW_ANONYMOUS:
      TRITONE_MODEL:
      TRITONE_FINAL_MODEL:
      TRITONE_MAX_STREAMS:
      TRITONE_JOBS_DIR: # /var/lib/tritone/jobs turns jobs on, and keeps them in the volume
      TRITONE_CALLBACK:
      TRITONE_ALLOW_URL:
      TRITONE_WEBHOOK_SECRET:
      TRITONE_DRAIN_SECONDS: 3600 # a long call; it stops as soon as the last stream has ended
    ports:
      - 127.0.0.1:6006:6006 # set an API key before you publish it more widely
    volumes:
      - models:/var/lib/tritone
    shm_size: 2g # Triton's stages pass audio through it
    stop_grace_period: 3660s # the drain, the last finals, the callbacks and Triton's exit
    restart: unless-stopped
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    healthcheck:
      test:
        - CMD
        - python3
        - -c
        - from urllib.request import urlopen; urlopen("http://127.0.0.1:6006/readyz")
      interval: 10s
      timeout: 5s
      start_period: 15m # the first start downloads and prepares the model

  # With --profile monitoring. Neither asks for a password, so keep them on loopback.
  prometheus:
    image: prom/prometheus:v3.5.0
    profiles: [monitoring]
    command: [--config.file=/etc/tritone/prometheus.yaml, --storage.tsdb.path=/prometheus]
    ports:
      - 127.0.0.1:9090:9090
    volumes:
      - ./monitoring:/etc/tritone:ro
      - metrics:/prometheus
    restart: unless-stopped
    cap_drop: [ALL]

  grafana:
    image: grafana/grafana:12.1.0
    profiles: [monitoring]
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true" # as a viewer
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION: "true"
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/tritone.json
    ports:
      - 127.0.0.1:3000:3000
    volumes:
      - ./monitoring/grafana-datasource.yaml:/etc/grafana/provisioning/datasources/tritone.yaml:ro
      - ./monitoring/grafana-dashboards.yaml:/etc/grafana/provisioning/dashboards/tritone.yaml:ro
      - ./monitoring/dashboard.json:/etc/grafana/dashboards/tritone.json:ro
    restart: unless-stopped
    cap_drop: [ALL]

volumes:
  metrics:
  models:
