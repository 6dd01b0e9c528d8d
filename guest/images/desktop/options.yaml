# This preset's entry in the setting `presetOptions`.
minSize: medium # Firefox does not fit beside the desktop in 512Mi.
start:
  command: [boxwright-desktop, serve]
  readiness: {command: [boxwright-desktop, ready]}
  timeout: 15m # Emulation is slow.
