# From the repository's root: docker build -f deploy/Dockerfile -t guestyard:0.1.0 .
# The base needs python3 (3.11 or later) with venv, CA certificates, and either git or apt.
ARG BASE=python:3.11-slim-bookworm

FROM ${BASE} AS build
RUN python3 -m venv /opt/guestyard
COPY . /source
# Both secrets are optional. They are for a package mirror, whose login must stay out of the layers.
RUN --mount=type=secret,id=pip.conf,target=/etc/pip.conf \
    --mount=type=secret,id=ca.pem,target=/run/secrets/ca.pem \
    /opt/guestyard/bin/pip install --no-cache-dir --disable-pip-version-check \
        --constraint /source/constraints.txt /source

FROM ${BASE}
# Saves, diffs and bundles are made with git.
RUN command -v git || { apt-get update -qq \
    && apt-get install -y -qq --no-install-recommends git && rm -rf /var/lib/apt/lists/*; }
COPY --from=build /opt/guestyard /opt/guestyard
RUN echo 'guestyard:x:10001:10001::/var/lib/guestyard:/usr/sbin/nologin' >> /etc/passwd \
    && echo 'guestyard:x:10001:' >> /etc/group \
    && mkdir -p /var/lib/guestyard && chown 10001:10001 /var/lib/guestyard
ENV PATH=/opt/guestyard/bin:/usr/local/bin:/usr/bin:/bin
# A number, so that Kubernetes can tell that it is not root.
USER 10001:10001
WORKDIR /var/lib/guestyard
EXPOSE 8400 9400
ENTRYPOINT ["guestyard"]
CMD ["--help"]
