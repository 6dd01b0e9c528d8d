"""The REST dialect: `boxwright.api`, served."""
