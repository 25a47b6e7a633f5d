# Real GPUs in place of the demo. It needs the NVIDIA Container Toolkit.
#   docker compose -f docker-compose.yml -f deploy/compose/gpus.yml up
services:
  exporter:
    # Docker makes a missing folder for root alone, and every application must be able to write.
    entrypoint: [sh, -c, 'chmod 1777 /run/gpuvitals && exec gpuvitals "$$@"', sh]
    command: [serve]
    # Root owns the segment folder, and Docker gives added capabilities to no other user.
    user: "0"
    # For MIG, add SYS_ADMIN here, and set NVIDIA_MIG_MONITOR_DEVICES=all under `environment`.
    cap_add: [SYSLOG]
    devices: ["/dev/kmsg:/dev/kmsg:r"]
    # These name the programs and users on each GPU.
    pid: host
    init: false
    environment:
      GPUVITALS_STATE_DIR: /state
      GPUVITALS_EXPECT_ALL_GPUS: "true" # It goes with `count: all` below.
    volumes:
      - /etc/passwd:/etc/passwd:ro
      - /run/gpuvitals:/run/gpuvitals
      - exporter:/state
    deploy:
      resources:
        reservations:
          devices:
            - {driver: nvidia, count: all, capabilities: [gpu, utility]}

volumes:
  exporter:
