# This preset's entry in the setting `presetOptions`.
minSize: medium
start:
  command: [boxwright-browser, serve]
  readiness: {command: [boxwright-browser, ready]}
  timeout: 30m # Emulation is slow.
