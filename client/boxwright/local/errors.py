class LocalClusterError(Exception):
    """Something that the user can put right. The message is for them, so it is shown without a traceback."""
