"""The operator: resolves images, places boxes and guards Secrets."""
