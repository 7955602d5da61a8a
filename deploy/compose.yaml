# This file has not been run by the project's tests, which have no container engine.
# docker compose -f deploy/compose.yaml up -d; the link for the first sign-in is in its log.
services:
  exfilwatch:
    build:
      context: ..
      dockerfile: deploy/Dockerfile
    command: >-
      run --state /var/lib/exfilwatch --config /etc/exfilwatch/exfilwatch.toml
      --listen 0.0.0.0:8053 --dnstap 0.0.0.0:6000
    # Only on the host's loopback: dnstap has no authentication.
    ports:
      - 127.0.0.1:8053:8053
      - 127.0.0.1:6000:6000
    volumes:
      - state:/var/lib/exfilwatch
      - cache:/var/cache/exfilwatch
      - ./exfilwatch.toml:/etc/exfilwatch/exfilwatch.toml:ro
    restart: unless-stopped
    stop_grace_period: 90s
    init: true
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]

volumes:
  state:
  cache:
