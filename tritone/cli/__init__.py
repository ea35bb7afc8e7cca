"""The `tritone` command."""

import importlib

import click

# Each command's module is imported only when it is needed, so the client starts quickly.
_MODULES = {
    "serve": "serve",
    "node": "node",
    "gateway": "gateway",
    "repository": "node",
    "tritonserver": "node",
    "probe": "node",
    "transcribe": "transcribe",
    "listen": "listen",
    "bench": "bench",
    "perf-analyzer": "analyzer",
}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_MODULES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _MODULES:
            return None
        module = importlib.import_module(f"{__name__}.{_MODULES[cmd_name]}")
        command: click.Command = getattr(module, cmd_name.replace("-", "_"))
        return command


@click.group(cls=_Commands, context_settings={"max_content_width": 100})
@click.version_option(package_name="tritone")
def main() -> None:
    """Speech recognition on Triton Inference Server."""
