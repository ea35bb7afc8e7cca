# Tritone for the CPU, and the gateway for any node. From the repository's root:
#   docker build -f deploy/Dockerfile -t tritone .

# RNNoise for the web page, so that the image needs no npm.
FROM node:22-bookworm-slim AS rnnoise
WORKDIR /rnnoise
RUN tar -xzf "$(npm pack --silent --ignore-scripts @jitsi/rnnoise-wasm@0.2.1)" \
    && echo "05a553f523d59502d133a6d05dbf1878137c9e7bcff06edf5561f7001b62f95f  package/dist/rnnoise-sync.js" \
    | sha256sum --check

# Triton needs glibc 2.35 or newer and a shared libpython, which rules out Alpine.
FROM python:3.11-slim-bookworm

# tini reaps the processes that a restarted Triton leaves behind.
RUN apt-get update \
    && apt-get install -y --no-install-recommends tini \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 1000 --no-create-home --home-dir /var/lib/tritone tritone \
    && install -d -o 1000 -g 1000 /var/lib/tritone

ENV PATH=/opt/tritone/bin:$PATH
RUN --mount=type=bind,target=/source --mount=type=cache,target=/root/.cache/pip \
    python3 -m venv /opt/tritone \
    && /opt/tritone/bin/pip install -c /source/constraints.txt /source

COPY --from=rnnoise /rnnoise/package/dist/rnnoise-sync.js /rnnoise/package/LICENSE /opt/rnnoise/
ENV TRITONE_RNNOISE=/opt/rnnoise/rnnoise-sync.js

USER 1000:1000
WORKDIR /var/lib/tritone
# On this address a gateway needs TRITONE_API_KEY, or TRITONE_ALLOW_ANONYMOUS=true.
ENV HOME=/var/lib/tritone TRITONE_HOST=0.0.0.0
EXPOSE 6006
ENTRYPOINT ["tini", "--", "tritone"]
CMD ["serve"]
