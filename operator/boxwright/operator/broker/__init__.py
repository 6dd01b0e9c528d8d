"""Hands a node the secrets of its own boxes, which RBAC alone could not limit it to."""
