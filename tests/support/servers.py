"""Runs the real commands, on free ports."""

import os
import re
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import psutil

TINY = "openai/whisper-tiny"
MODELS = Path(__file__).parent.parent / "models"
TRITONE = [sys.executable, "-m", "tritone"]

START_SECONDS = 240  # the first start downloads and prepares the model


def free_ports(count):
    with ExitStack() as held:
        listeners = [
            held.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)
        ]
        return [listener.getsockname()[1] for listener in listeners]


def wait_until(condition, seconds, what):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"waited {seconds} s for {what}"
        time.sleep(0.05)
    return result


def run_tritone(*arguments, env=None):
    """Run a command to its end."""
    return subprocess.run(
        [*TRITONE, *map(str, arguments)],
        env=os.environ | (env or {}),
        capture_output=True,
        text=True,
        timeout=START_SECONDS,
    )


def run_example(name, *arguments):
    """What a program in examples/ prints."""
    command = [sys.executable, MODELS.parent.parent / "examples" / name, *arguments]
    return subprocess.run(
        command, stdout=subprocess.PIPE, text=True, timeout=120, check=True
    ).stdout


class Command:
    """A server for the length of a `with` block. Of two equal flags, the later one counts."""

    def __init__(self, *arguments, env=None):
        self.arguments = [*TRITONE, *map(str, arguments)]
        self.env = os.environ | (env or {})

    def limited(self, limit):
        """With a flag of `prlimit`."""
        self.arguments = ["prlimit", limit, *self.arguments]
        return self

    def __enter__(self):
        self._log = tempfile.NamedTemporaryFile("a", suffix=".log")
        self.process = subprocess.Popen(
            self.arguments,
            env=self.env,
            stdin=subprocess.DEVNULL,
            stdout=self._log,
            stderr=self._log,
        )
        try:
            self.ready_on = wait_until(self._ready, START_SECONDS, "the server")[1]
        except BaseException:
            self.kill()
            raise
        return self

    def __exit__(self, *exception):
        if self.process.poll() is None:
            self.process.send_signal(signal.SIGTERM)
            try:
                self.process.wait(30)
            except subprocess.TimeoutExpired:
                self.kill()
        print(self.log[-4000:])  # pytest shows it if the test failed

    @property
    def log(self):
        return Path(self._log.name).read_text()

    @property
    def tree(self):
        """The command's process and all its descendants."""
        root = psutil.Process(self.process.pid)
        return [root, *root.children(recursive=True)]

    def stubs(self, model=""):
        """The processes of Triton's Python backend, or those of one model."""
        return [
            process
            for process in self.tree
            if process.name().startswith("triton_python") and model in process.cmdline()[1]
        ]

    def kill(self):
        if self.process.poll() is None:
            for process in self.tree:
                process.kill()
            self.process.wait()

    def _ready(self):
        assert self.process.poll() is None, self.log
        return re.search(r"^Ready on (\S+)\n", self.log, re.MULTILINE)


class Node(Command):
    command = "node"

    def __init__(self, *flags, env=None):
        ports = dict(zip(["http", "grpc", "metrics"], free_ports(3), strict=True))
        self.http, self.grpc, self.metrics = (f"127.0.0.1:{port}" for port in ports.values())
        defaults = ["--model", TINY, "--device=cpu", "--instances=1", "--threads=1"]
        defaults += ["--drain-seconds=1", *(f"--{name}-port={ports[name]}" for name in ports)]
        super().__init__(self.command, *defaults, *flags, env=env)


class WithGateway:
    @property
    def url(self):
        return self.ready_on

    @property
    def ws_url(self):
        """Without a path."""
        return self.url.replace("http", "ws", 1)


class Gateway(WithGateway, Command):
    def __init__(self, *flags, env=None):
        super().__init__("gateway", "--port=0", "--drain-seconds=1", *flags, env=env)


class Serve(WithGateway, Node):
    command = "serve"

    def __init__(self, *flags, env=None):
        super().__init__("--port=0", *flags, env=env)
