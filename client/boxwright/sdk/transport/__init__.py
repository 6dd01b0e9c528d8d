"""All I/O that differs between the two clients. `blocking` and `asynchronous` offer the same names."""
