# The preset `desktop`: `base` with an Xfce desktop, and the server that works its mouse and keyboard.

ARG BASE=localhost/boxwright-base

FROM ${BASE}
# noVNC and websockify are only unpacked: what their packages depend on, such as Node.js and numpy, is not needed.
RUN export DEBIAN_FRONTEND=noninteractive \
 && apt-get update --quiet \
 && apt-get install --quiet --yes --no-install-recommends --option=Dpkg::Options::=--force-unsafe-io \
    tigervnc-standalone-server tigervnc-tools dbus-daemon dbus-x11 python3-xlib scrot \
    xfce4-session xfce4-panel xfce4-settings xfdesktop4 xfwm4 \
    firefox-esr mousepad thunar xfce4-terminal \
    fonts-dejavu-core fonts-noto-color-emoji fonts-wqy-microhei librsvg2-common tango-icon-theme \
    libgtk-3-bin net-tools x11-utils x11-xserver-utils x11vnc xclip xdg-utils xdotool xvfb \
 && mkdir /tmp/viewer && cd /tmp/viewer \
 && apt-get download --quiet novnc python3-websockify websockify \
 && for package in *.deb; do dpkg --extract "$package" .; done \
 && mv usr/share/novnc /opt/noVNC \
 && cp --archive usr/bin usr/lib /usr/ \
 && cp --archive usr/share/doc/novnc/copyright /opt/noVNC/ \
 && cd / && apt-get clean && rm -rf /tmp/viewer /var/lib/apt/lists/* /usr/share/backgrounds/xfce
COPY xfce /etc/xdg/xfce4/xfconf/xfce-perchannel-xml/
COPY firefox-policies.json /etc/firefox/policies/policies.json
COPY bin /usr/local/bin/
COPY boxwright_desktop /opt/boxwright/python/boxwright_desktop
RUN ln -s /opt/boxwright/python/boxwright_desktop /usr/local/lib/python3*/dist-packages/ \
 && python -m compileall -q /opt/boxwright/python /usr/lib/python3/dist-packages/websockify \
 && chmod -R a+rX /opt/boxwright /etc/xdg/xfce4 /etc/firefox && chmod 0755 /usr/local/bin/* \
 && cd /usr/share/applications && sed '/^\[Desktop Entry]/a NoDisplay=true' firefox-esr.desktop > firefox.desktop \
 && sed -i 's/debian-sensible-browser/firefox/; s/debian-x-terminal-emulator/xfce4-terminal/' /etc/xdg/xfce4/helpers.rc \
 && install -d -m 1777 /tmp/.X11-unix /tmp/.ICE-unix
ENV DISPLAY=:0 DBUS_SESSION_BUS_ADDRESS=unix:abstract=boxwright-desktop-bus XDG_CURRENT_DESKTOP=XFCE NO_AT_BRIDGE=1
USER user
WORKDIR /home/user
