"""Reads what coding agents log: one module an agent, listed in `agents`. Nothing here knows of the ledger."""
