"""A real PostgreSQL of the caller's own, on loopback."""

import contextlib
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

from tests.support.servers import free_ports


def programs():
    """Their folder, or None. Debian keeps them off the PATH."""
    found = shutil.which("initdb") or max(
        Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None
    )
    return found and Path(found).resolve().parent


class Postgres:
    def __init__(self, folder):
        self._folder, [self._port] = Path(folder), free_ports(1)
        self._user = "nobody" if os.geteuid() == 0 else None  # it refuses to run as root
        self.url = f"postgresql://tritone@127.0.0.1:{self._port}/postgres"
        if self._user:
            shutil.chown(folder, self._user)
        self._run("initdb", "--username=tritone", "--auth=trust", "--no-sync", "--encoding=UTF8")

    def start(self):
        flags = f"-p {self._port} -c listen_addresses=127.0.0.1 -c unix_socket_directories="
        self._run("pg_ctl", "start", "--wait", "-o", flags, "--log", self._folder / "log")

    def stop(self):
        """As a crash would."""
        if (self._folder / "data/postmaster.pid").exists():
            self._run("pg_ctl", "stop", "--mode=immediate")

    def _run(self, name, *arguments):
        command = [programs() / name, "-D", self._folder / "data", *arguments]
        subprocess.run(
            command, user=self._user, cwd=self._folder, stdout=subprocess.DEVNULL, check=True
        )


@contextlib.contextmanager
def postgres():
    with tempfile.TemporaryDirectory(prefix="tritone-postgres-") as folder:
        server = Postgres(folder)
        try:
            server.start()
            yield server
        finally:
            server.stop()
