"""Container registries, by way of skopeo."""
