"""Takes each request of a project exactly once, for `capture`, `record` and `recount`."""
