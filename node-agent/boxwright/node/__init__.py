"""The node agent: runs the boxes that are placed on one node."""
