"""What an image's disk may hold besides the image."""

# Paths joined by NUL, in pairs: a stand-in, and the name that the packing tool could not store. The guest renames them
# in that order, and removes the list.
RENAMES = "/.boxwright-renames"
