# A team's installation on one machine. docs/team.md says how to start it.
name: traindock

x-traindock: &traindock
  build: .
  init: true
  restart: unless-stopped
  # Longer than TRAINDOCK_SHUTDOWN_SECONDS, so that running jobs can save.
  stop_grace_period: 75s
  environment: &environment
    TRAINDOCK_DATABASE_URL: postgresql://traindock:${POSTGRES_PASSWORD:?put it in .env}@postgres:5432/traindock
    TRAINDOCK_BROKER_URL: redis://:${REDIS_PASSWORD:?put it in .env}@redis:6379/0
    TRAINDOCK_STORAGE_URL: /var/lib/traindock/files
  depends_on:
    postgres: {condition: service_healthy}
    redis: {condition: service_healthy}

x-worker: &worker
  <<: *traindock
  shm_size: 8gb
  healthcheck:
    # A worker touches this file each time that it has reached the database.
    test: [CMD-SHELL, 'find "$$TRAINDOCK_HOME"/workers/*/heartbeat -mmin -1 | grep -q .']
    interval: 15s
    start_period: 60s

services:
  postgres:
    image: postgres:15
    restart: unless-stopped
    shm_size: 256mb
    environment:
      POSTGRES_USER: traindock
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?put it in .env}
    volumes: [database:/var/lib/postgresql/data]
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, traindock]
      interval: 5s
      start_period: 30s

  redis:
    image: redis:7
    restart: unless-stopped
    # It holds nothing that matters, so it keeps nothing.
    command: [redis-server, --save, "", --requirepass, "${REDIS_PASSWORD:?put it in .env}"]
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD:?put it in .env}
    healthcheck:
      test: [CMD-SHELL, redis-cli -p 6379 ping | grep -q PONG]
      interval: 5s

  api:
    <<: *traindock
    command: [traindock, serve, --no-worker, --host, 0.0.0.0, --port, "8000"]
    environment:
      <<: *environment
      TRAINDOCK_ADMIN_TOKEN: ${TRAINDOCK_ADMIN_TOKEN:?put it in .env}
    ports: ["127.0.0.1:8000:8000"]
    volumes: [files:/var/lib/traindock/files, api-home:/var/lib/traindock/home]
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as u; u.urlopen('http://127.0.0.1:8000/readyz')"]
      interval: 10s
      start_period: 30s

  worker:
    <<: *worker
    command: [traindock, worker, --name, cpu]
    volumes: [files:/var/lib/traindock/files, cpu-home:/var/lib/traindock/home]

  gpu-worker:
    <<: *worker
    profiles: [gpu]
    command: [traindock, worker, --name, gpu, --cpu-slots, "0"]
    volumes: [files:/var/lib/traindock/files, gpu-home:/var/lib/traindock/home]
    deploy:
      resources:
        reservations:
          devices: [{driver: nvidia, count: all, capabilities: [gpu]}]

  # TensorBoard has no sign-in: whoever reaches its port sees every job's curves and previews.
  tensorboard:
    build: .
    profiles: [tensorboard]
    init: true
    restart: unless-stopped
    command: [tensorboard, --logdir, /var/lib/traindock/files/jobs, --host, 0.0.0.0, --port, "6006", --load_fast, "false"]
    ports: ["127.0.0.1:6006:6006"]
    volumes: ["files:/var/lib/traindock/files:ro"]
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as u; u.urlopen('http://127.0.0.1:6006/data/runs')"]
      interval: 30s
      start_period: 30s

volumes:
  database:
  files:
  api-home:
  cpu-home:
  gpu-home:
