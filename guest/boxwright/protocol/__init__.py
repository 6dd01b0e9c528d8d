"""What a node and a guest say to each other."""
