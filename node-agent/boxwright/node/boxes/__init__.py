"""The boxes that are placed on this node."""
