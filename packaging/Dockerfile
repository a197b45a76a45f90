# UNTESTED: no Docker engine was at hand. The package that it installs is tested.
# docs/install.md says how to build and run it.
FROM debian:bookworm-slim AS build
WORKDIR /src
COPY scripts/lib/packages.sh scripts/lib/
RUN bash -c 'source scripts/lib/packages.sh && install_build_packages && install_missing dpkg-dev'
COPY . .
RUN make deb

FROM debian:bookworm-slim
# Sandboxes see this image's /usr, so what they should have goes here.
ARG PACKAGES="curl git nodejs npm python3-pip python3-venv sudo"
RUN --mount=from=build,source=/src/build,target=/build \
    apt-get update && \
    DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends \
        /build/bothy_*.deb $PACKAGES && \
    rm -rf /var/lib/apt/lists/*
# Sandboxes' overlays cannot lie on the container's own.
VOLUME ["/var/lib/bothy", "/var/tmp"]
EXPOSE 8787
ENTRYPOINT ["bothy"]
CMD ["serve", "--listen", "0.0.0.0:8787"]
