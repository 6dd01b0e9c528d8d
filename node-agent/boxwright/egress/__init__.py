"""The relay: unprivileged workers that carry each box's traffic, as far as its policy allows."""
