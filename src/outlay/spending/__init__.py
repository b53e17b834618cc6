"""What coding agents spent: reports on the ledger, and moving requests between machines."""
