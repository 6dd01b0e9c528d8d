"""Dockerfile builds: the operator plans each, and a gateway carries it out in a box."""
