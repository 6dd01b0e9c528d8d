# The preset `browser`: `base` with Chromium, Firefox, and the server that runs them.

ARG BASE=localhost/boxwright-base

FROM ${BASE}
RUN apt-get update \
 && DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends \
    chromium-headless-shell firefox-esr fonts-liberation fonts-noto-color-emoji fonts-wqy-microhei \
    libnss3-tools python3-aiohttp python3-seccomp \
 && rm -rf /var/lib/apt/lists/* /var/cache/apt/*
COPY firefox/autoconfig.js /usr/lib/firefox-esr/defaults/pref/
COPY firefox/boxwright.cfg /usr/lib/firefox-esr/
COPY firefox/policies.json /etc/firefox/policies/
COPY boxwright_browser /opt/boxwright/python/boxwright_browser
COPY boxwright-browser /usr/local/bin/
RUN ln -s /opt/boxwright/python/boxwright_browser /usr/lib/python3/dist-packages/ \
 && python -m compileall -q /opt/boxwright/python \
 && chmod -R a+rX /opt/boxwright /etc/firefox /usr/lib/firefox-esr/boxwright.cfg /usr/lib/firefox-esr/defaults/pref/ \
 && chmod 0755 /usr/local/bin/boxwright-browser
