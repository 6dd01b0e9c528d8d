"""The keys in a namespace's folder.

A file that saves share has one or more copies, each under a name that is never used again. Whoever wants a copy first
puts its claim, and then looks for DOOMED. Whoever would delete one first puts DOOMED, and then looks for claims. So at
least one of them sees the other, with no lock.
"""

SAVES, SHARED, IMAGES = "saves", "shared", "images"

INDEX = "index"  # The last object of a save,
WHOLE = "whole"  # and of a copy.
DOOMED = "doomed"

_CLAIMS = "claims"


def save_folder(uid: str, id: str) -> str:
    return f"{SAVES}/{uid}/{id}"


def image_folder(digest: str) -> str:
    return f"{IMAGES}/{digest.rpartition(':')[2]}"


def claim(save: str, copy: str) -> str:
    return f"{save}/{_CLAIMS}/{copy}"


def claimed_copy(key: str) -> str | None:
    return key.partition(f"/{_CLAIMS}/")[2] or None


def holder_of(key: str) -> str:
    """The uid in the key of a save's object, or the digest's digits in that of an image's."""
    return key.split("/")[1]


def folder_of(key: str) -> str:
    """The save or the copy that an object belongs to."""
    return "/".join(key.split("/")[:3])
