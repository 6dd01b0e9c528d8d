# Generated from aio/__init__.py by `python -m boxwright.sdk.generate`. Edit that file, not this one.
"""The client's logic. It is written once, in `aio`, and `sync` is generated from that."""
