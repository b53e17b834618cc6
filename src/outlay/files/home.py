"""Where Outlay keeps what belongs to the user and to no project."""

import os
import sys
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pathlib import Path


def data_folder_name() -> str:
    """`OUTLAY_HOME`, or else the platform's folder for user data. It may not exist yet."""
    if named := os.environ.get("OUTLAY_HOME"):
        return os.path.expanduser(named)
    # platformdirs gives the same on Linux, and importing it is a fifth of a quick command's time.
    usual = os.environ.get("XDG_DATA_HOME") or os.path.expanduser("~/.local/share")
    if sys.platform == "linux" and os.path.isabs(usual):
        return os.path.join(usual, "outlay")
    from platformdirs import user_data_dir

    return user_data_dir("outlay", appauthor=False)


def data_folder() -> "Path":
    """The same, for callers that can afford to import pathlib."""
    from pathlib import Path

    return Path(data_folder_name())
