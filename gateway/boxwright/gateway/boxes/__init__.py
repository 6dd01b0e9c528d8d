"""What can be done to and in a box, in no particular dialect."""
