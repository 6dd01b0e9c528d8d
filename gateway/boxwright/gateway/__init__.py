"""The gateway: it authenticates callers, and translates their requests for Kubernetes and for guests."""
