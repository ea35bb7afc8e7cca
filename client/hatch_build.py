"""Adds to `tritone-client` what a checkout keeps outside this folder."""

from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class SharedFiles(BuildHookInterface):  # type: ignore[type-arg]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        folder = Path(self.root)
        is_sdist = (folder / "PKG-INFO").exists()  # which has them already
        if not is_sdist and version != "editable":
            build_data["force_include"] |= {
                str(folder.parent / "common/tritone_common"): "tritone_common",
                str(folder.parent / "LICENSE"): "tritone_client/LICENSE",
            }
