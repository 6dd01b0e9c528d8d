"""Models of Boxwright's resources and of what its components tell each other. The CRDs are generated from them."""
