# Both images run as user 10001, so that management and HAProxy can share a private socket.

FROM debian:bookworm-slim AS balancer
RUN apt-get update \
    && apt-get install --yes --no-install-recommends haproxy curl \
    && rm -rf /var/lib/apt/lists/* \
    && install -d -o 10001 -g 10001 -m 700 /run/haproxy /secrets/tls
USER 10001:10001
STOPSIGNAL SIGUSR1
EXPOSE 8443

# `make lock` writes the two lock files. pip installs nothing that is not in them.
FROM python:3.11-slim-bookworm AS wheel
COPY deploy/build-requirements.txt /
RUN pip install --no-cache-dir --require-hashes --only-binary :all: -r /build-requirements.txt
RUN --mount=target=/source pip wheel --no-index --no-deps --no-build-isolation -w /wheel /source

FROM python:3.11-slim-bookworm AS marina
COPY deploy/requirements.txt /
RUN pip install --no-cache-dir --require-hashes --only-binary :all: -r /requirements.txt
RUN --mount=from=wheel,source=/wheel,target=/wheel pip install --no-cache-dir --no-index /wheel/*
# A new volume takes its owner from the folder that it is mounted on.
RUN useradd --uid 10001 --user-group --create-home marina \
    && install -d -o marina -g marina -m 700 \
        /data /run/haproxy /secrets/marina /secrets/database /secrets/tls
USER 10001:10001
ENV MARINA_DATA=/data
WORKDIR /data
VOLUME /data
CMD ["marina", "--help"]
