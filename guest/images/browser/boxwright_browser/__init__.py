"""Runs the browsers of the preset `browser`, and acts in Chromium for those who have no client of their own."""
