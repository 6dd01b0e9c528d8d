"""SSH to boxes. It ends here and not in the guest, so an image needs no server, and holds no host key."""
