"""Folders of our own in the temporary folder, which a cleaner may remove while we run."""

import errno
import os
from pathlib import Path


def restore_folder(folder: Path) -> None:
    """Make it again if it is gone. Its name is known by then, so another user may have taken it."""
    folder.mkdir(0o700, exist_ok=True)
    if folder.lstat().st_uid not in (os.geteuid(), 0):
        raise OSError(errno.EPERM, "it belongs to another user", str(folder))
