# Three copies behind nginx. Set MODEL to the absolute path of a model file, and SEQWRIGHT_API_KEY to a secret.
services:
  seqwright:
    build: {context: ../.., dockerfile: examples/docker/Dockerfile}
    command: [default=/models/model.safetensors]
    environment:
      SEQWRIGHT_API_KEY: ${SEQWRIGHT_API_KEY:?}
    volumes: ["${MODEL:?}:/models/model.safetensors:ro"]
    deploy: {replicas: 3}
    stop_grace_period: 2m
  nginx:
    image: nginx:stable
    depends_on:
      seqwright: {condition: service_healthy}
    ports: ["127.0.0.1:8000:80"]
    volumes: ["./nginx.conf:/etc/nginx/conf.d/default.conf:ro"]
