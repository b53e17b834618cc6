"""Starter files. Each folder here that holds a `_starter.txt` is one that `outlay init` can write."""
