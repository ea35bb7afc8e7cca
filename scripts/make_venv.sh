#!/bin/sh
# Makes .venv with a Python that Triton can embed: 3.11 or 3.12, with a shared libpython.
set -eu

fits() {
    "$1" -c '
import ensurepip, pathlib, sys, sysconfig
libdir, multiarch = (sysconfig.get_config_var(name) or "" for name in ("LIBDIR", "MULTIARCH"))
name = "libpython%d.%d.so.1.0" % sys.version_info[:2]
folders = [(libdir,), (libdir, multiarch), (sys.base_prefix, "lib")]
shared = any(pathlib.Path(*folder, name).exists() for folder in folders)
sys.exit(not ((3, 11) <= sys.version_info[:2] <= (3, 12) and (shared or sys.platform != "linux")))
' 2>/dev/null
}

for python in ${PYTHON:-} python3 python3.12 python3.11 \
    "${PYENV_ROOT:-$HOME/.pyenv}"/versions/3.1[12]*/bin/python3; do
    if fits "$python"; then
        exec "$python" -m venv .venv
    fi
done

echo "No Python 3.11 or 3.12 with venv and a shared libpython was found. Getting one into .tools/"
export UV_PYTHON_INSTALL_DIR="$PWD/.tools/python"
if ! command -v uv >/dev/null; then
    { python3 -m venv .tools/uv && .tools/uv/bin/pip install --quiet uv; } >/dev/null 2>&1 ||
        python3 -m pip install --quiet --target .tools/uv uv || true
    PATH="$PWD/.tools/uv/bin:$PATH"
fi
if uv venv --quiet --seed --managed-python --python 3.12 .venv; then
    exit 0
fi
for conda in micromamba mamba conda; do
    if command -v $conda >/dev/null &&
        $conda create --quiet --yes --prefix .tools/conda --override-channels -c conda-forge python=3.12 &&
        fits .tools/conda/bin/python3; then
        exec .tools/conda/bin/python3 -m venv .venv
    fi
done
echo "Could not get Python 3.12. Install it, then run: make PYTHON=/path/to/python3.12" >&2
exit 1
