"""The client's logic. It is written once, in `aio`, and `sync` is generated from that."""
