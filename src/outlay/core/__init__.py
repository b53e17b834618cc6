"""The records that everything else is computed from, and errors. No I/O."""
