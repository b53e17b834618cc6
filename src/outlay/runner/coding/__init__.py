"""Runs a coding agent on a copy of a repository, and checks its work in another."""
