"""The boxwright command."""
