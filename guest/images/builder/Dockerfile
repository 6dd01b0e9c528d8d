# The preset `builder`: `base` with buildah, in which Dockerfiles are built. A privileged box of it can run containers.
# The optional secret `ca` is a bundle of the authorities to trust while downloading.

ARG BASE=localhost/boxwright-base

FROM ${BASE}
RUN --mount=type=secret,id=ca,target=/etc/ssl/certs/ca-certificates.crt \
    apt-get -qq update \
 && DEBIAN_FRONTEND=noninteractive apt-get -qq install --no-install-recommends buildah crun netavark nftables \
 && rm -rf /var/lib/apt/lists/* /var/cache/apt/*
COPY containers.conf storage.conf /etc/containers/
COPY --chmod=0755 boxwright-build /usr/local/bin/
