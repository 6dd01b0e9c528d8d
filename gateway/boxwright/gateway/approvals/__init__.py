"""Commands and code that are held until a person approves."""
