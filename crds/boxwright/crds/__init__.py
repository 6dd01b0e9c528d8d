"""The resources of boxwright.dev, as pydantic models."""
