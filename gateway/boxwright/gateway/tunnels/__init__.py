"""Carries the traffic of Tunnels."""
