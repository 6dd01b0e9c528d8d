"""The one error that saves and the bucket's objects share."""


class SaveError(Exception):
    """What was saved is damaged, or cannot be used here."""
