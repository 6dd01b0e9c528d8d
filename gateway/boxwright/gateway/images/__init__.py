"""A namespace's images and registry logins, in no particular dialect."""
