# Laid out as Playwright's own image, but with Debian's Chromium, and with npx's download made ahead.

ARG BASE

FROM ${BASE}
RUN apt-get update && DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends --option=Dpkg::Options::=--force-unsafe-io \
    chromium-headless-shell fonts-liberation npm
ENV PLAYWRIGHT_BROWSERS_PATH=/ms-playwright
COPY docker-info.json /ms-playwright/.docker-info
RUN --mount=type=secret,id=ca,target=/etc/ssl/certs/ca-certificates.crt \
    export NODE_EXTRA_CA_CERTS=/etc/ssl/certs/ca-certificates.crt \
 && version=$(node -p 'JSON.parse(fs.readFileSync("/ms-playwright/.docker-info")).driverVersion') \
 && folder=$(npx --yes "playwright-core@$version" install --dry-run --only-shell chromium | grep -om1 '/ms-playwright/.*') \
 && mkdir -p "$folder/chrome-headless-shell-linux64" \
 && ln -s /usr/lib/chromium/chromium-headless-shell "$folder/chrome-headless-shell-linux64/chrome-headless-shell"
ENV NPM_CONFIG_OFFLINE=true
