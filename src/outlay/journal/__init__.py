"""A round on disk: the frozen plan, the append-only journal, and the index of earlier rounds."""
