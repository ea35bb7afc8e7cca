# docker compose -f deploy/compose.yaml -f deploy/compose.gpu.yaml up --build
services:
  tritone:
    image: tritone-gpu
    build:
      dockerfile: deploy/Dockerfile.gpu
    deploy:
      resources:
        reservations:
          devices:
            - driver: nvidia
              count: 1
              capabilities: [gpu]
