"""The Linux system calls that Python's standard library lacks."""
