# The preset `agent`: `base` with Node.js, coding agents' command lines, and the program that gives them turns.
# The optional secret `ca` is a bundle of the authorities to trust while downloading.

ARG BASE=localhost/boxwright-base

FROM ${BASE}
RUN apt-get update --quiet \
 && DEBIAN_FRONTEND=noninteractive apt-get install --quiet --yes --no-install-recommends \
    --option=Dpkg::Options::=--force-unsafe-io nodejs npm ripgrep \
 && rm -rf /var/lib/apt/lists/* /var/cache/apt/*

# Claude Code's licence gives no right to pass it on, so only an image that stays with its builder gets it.
ARG PRIVATE=
COPY package.json /opt/boxwright/agents/
# Both are native programs, so the links skip their launchers.
RUN --mount=type=secret,id=ca,target=/etc/ssl/certs/ca-certificates.crt \
    cd /opt/boxwright/agents \
 && { [ -n "$PRIVATE" ] || npm pkg delete dependencies.@anthropic-ai/claude-code; } \
 && NODE_EXTRA_CA_CERTS=/etc/ssl/certs/ca-certificates.crt npm install --ignore-scripts --no-audit --no-fund \
 && rm -rf /root/.npm node_modules/@anthropic-ai/*-musl node_modules/@openai/codex-*/vendor/*/codex-resources/voice \
 && ln -s "$PWD"/node_modules/@openai/codex-*/vendor/*/bin/codex /usr/local/bin/ \
 && { [ -z "$PRIVATE" ] || ln -s "$PWD"/node_modules/@anthropic-ai/claude-code-*/claude /usr/local/bin/; }

COPY codex.toml /etc/codex/config.toml
COPY boxwright_agent /opt/boxwright/python/boxwright_agent
RUN ln -s /opt/boxwright/python/boxwright_agent /usr/local/lib/python3*/dist-packages/ \
 && python -m compileall -q /opt/boxwright/python \
 && chmod -R a+rX /opt/boxwright/python /etc/codex \
 && printf '#!/bin/sh\nexec /usr/bin/python3 -I -m boxwright_agent "$@"\n' > /usr/local/bin/boxwright-agent \
 && chmod 0755 /usr/local/bin/boxwright-agent \
 && install -d -o user -g user /workspace
ENV CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1 DISABLE_AUTOUPDATER=1 NPM_CONFIG_UPDATE_NOTIFIER=false
USER user
WORKDIR /workspace
