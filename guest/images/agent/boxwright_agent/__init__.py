"""Gives turns to a vendor's coding agent, and keeps what it does as events that any client can read later."""
