# Tritone for the CPU, and a small gateway for any node. From the repository's root:
#   docker build -f deploy/Dockerfile -t tritone .
#   docker build -f deploy/Dockerfile -t tritone-gateway --target gateway .

# Debian or Ubuntu with Python 3.11 or 3.12. Triton needs glibc 2.35 and a shared libpython.
ARG BASE_IMAGE=python:3.11-slim-bookworm
ARG NODE_IMAGE=node:22-bookworm-slim

# RNNoise for the web page, so that the image needs no npm.
FROM ${NODE_IMAGE} AS rnnoise
WORKDIR /rnnoise
RUN tar -xzf "$(npm pack --silent --ignore-scripts @jitsi/rnnoise-wasm@0.2.1)" \
    && echo "05a553f523d59502d133a6d05dbf1878137c9e7bcff06edf5561f7001b62f95f  package/dist/rnnoise-sync.js" \
    | sha256sum --check

FROM ${BASE_IMAGE} AS gateway

# tini reaps the processes that a restarted Triton or worker leaves behind.
RUN apt-get update \
    && apt-get install -y --no-install-recommends tini \
    && apt-get clean && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 1000 --non-unique --no-create-home --home-dir /var/lib/tritone tritone \
    && install -d -o 1000 -g 1000 /var/lib/tritone

# Only a node's dependencies name a machine, and they are left out.
ENV PATH=/opt/tritone/bin:$PATH
RUN --mount=type=bind,target=/source --mount=type=cache,target=/root/.cache/pip \
    python3 -m venv /opt/tritone \
    && pip install --no-deps /source \
    && python3 -c "from importlib.metadata import requires; print(*requires('tritone'), sep='\n')" \
    | grep -v -e platform_machine -e 'extra ==' \
    | pip install -c /source/constraints.txt -r /dev/stdin

COPY --from=rnnoise /rnnoise/package/dist/rnnoise-sync.js /rnnoise/package/LICENSE /opt/rnnoise/
ENV TRITONE_RNNOISE=/opt/rnnoise/rnnoise-sync.js

USER 1000:1000
WORKDIR /var/lib/tritone
# On this address a gateway needs TRITONE_API_KEY, or TRITONE_ALLOW_ANONYMOUS=true.
ENV HOME=/var/lib/tritone TRITONE_HOST=0.0.0.0
EXPOSE 6006
ENTRYPOINT ["tini", "--", "tritone"]
CMD ["gateway"]

FROM gateway AS server
USER root
RUN --mount=type=bind,target=/source --mount=type=cache,target=/root/.cache/pip \
    HOME=/root pip install -c /source/constraints.txt /source
USER 1000:1000
CMD ["serve"]
