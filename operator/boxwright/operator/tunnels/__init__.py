"""Gives each Tunnel its address. The gateway carries the traffic."""
