# Both images run as user 10001, so that management and HAProxy can share a private socket.

FROM debian:bookworm-slim AS balancer
RUN apt-get update \
    && apt-get install --yes --no-install-recommends haproxy curl \
    && rm -rf /var/lib/apt/lists/* \
    && install -d -o 10001 -g 10001 -m 700 /run/haproxy /secrets/tls
USER 10001:10001
STOPSIGNAL SIGUSR1
EXPOSE 8443

FROM python:3.11-slim-bookworm AS marina
RUN --mount=target=/source pip install --no-cache-dir /source
# A new volume takes its owner from the folder that it is mounted on.
RUN useradd --uid 10001 --user-group --create-home marina \
    && install -d -o marina -g marina -m 700 \
        /data /run/haproxy /secrets/marina /secrets/database /secrets/tls
USER 10001:10001
ENV MARINA_DATA=/data
WORKDIR /data
VOLUME /data
CMD ["marina", "--help"]
