"""The operator: resolves images, places boxes and guards Secrets."""

MANAGER = "boxwright-operator"  # its name as a field manager, and in Events
