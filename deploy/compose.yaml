# One workstation: STAVOS_RECORDINGS=/data docker compose -f deploy/compose.yaml up
# Both containers share the host's network and listen on its loopback alone.
name: stavos
services:
  stavos:
    build: {context: .., dockerfile: deploy/Dockerfile.cpu}
    image: stavos:cpu
    command: [stavos, serve, --metrics-listen, "127.0.0.1:9464", --allow-root, /data]
    network_mode: host
    restart: unless-stopped
    stop_grace_period: 35s
    read_only: true
    cap_drop: [ALL]
    volumes:
      - state:/state
      - /tmp
      - ${STAVOS_RECORDINGS:?set it to the folder of recordings}:/data:ro
  prometheus:
    image: prom/prometheus:v3.5.0
    command: [--config.file=/etc/prometheus/prometheus.yml, "--web.listen-address=127.0.0.1:9090"]
    network_mode: host
    restart: unless-stopped
    volumes:
      - ./prometheus:/etc/prometheus:ro
volumes:
  state:
