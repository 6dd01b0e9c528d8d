"""Virtual machine monitors, and the jails that they run in."""
