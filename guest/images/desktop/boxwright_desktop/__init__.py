"""Runs the desktop, and works its mouse and keyboard."""
