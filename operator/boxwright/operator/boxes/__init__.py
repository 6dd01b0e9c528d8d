"""Gives each new Box an image digest, an id and a node. From then on it is that node's."""
