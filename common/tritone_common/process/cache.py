"""Where downloads and prepared models are kept."""

import os
from pathlib import Path


def cache_root() -> Path:
    home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return Path(os.environ.get("TRITONE_CACHE") or home / "tritone").absolute()
