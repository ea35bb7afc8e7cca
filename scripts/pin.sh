#!/bin/sh
# Rewrites constraints.txt from pyproject.toml. It needs uv; add --upgrade to move the pins on.
exec uv pip compile pyproject.toml --extra dev --extra cuda --python-version 3.11 \
    --python-platform x86_64-manylinux_2_35 --no-header --no-annotate --quiet \
    --output-file constraints.txt "$@"
