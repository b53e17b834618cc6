"""The lasting store of every request seen, and the scan that fills it."""
