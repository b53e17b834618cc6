"""Where Outlay keeps what belongs to the user and to no project."""

import os
from pathlib import Path


def data_folder() -> Path:
    """`OUTLAY_HOME`, or else the platform's folder for user data. It may not exist yet."""
    if named := os.environ.get("OUTLAY_HOME"):
        return Path(named).expanduser()
    from platformdirs import user_data_path

    return user_data_path("outlay", appauthor=False)
