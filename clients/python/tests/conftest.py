import asyncio
import inspect
import os
import socket
import subprocess
import tempfile
from pathlib import Path

import pytest

from reprise import AsyncReprise, Reprise

ROOT = Path(__file__).parents[3]


class Server:
    """`reprise serve` on its own database, beside the scripted model of model.ts."""

    def __init__(self, folder):
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        self.url, self.folder = f"http://127.0.0.1:{port}", Path(folder)
        self.env = {
            "PATH": os.environ["PATH"],
            "PORT": str(port),
            "REPRISE_DATA_DIR": folder,
            "REPRISE_LEASE_MS": "2000",
        }

    def start(self):
        command = ["node", ROOT / "bin/reprise.js", "serve"]
        self.process = subprocess.Popen(command, env=self.env, stdout=subprocess.PIPE, text=True)

    def await_ready(self):
        assert any("is running at" in line for line in self.process.stdout)
        self.key = (self.folder / "api-key").read_text().strip()


@pytest.fixture(scope="session")
def server():
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        os.chmod(folder, 0o711)
        command = ["node", "--import", "tsx", Path(__file__).with_name("model.ts"), folder]
        with subprocess.Popen(command, cwd=ROOT, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as model:
            server = Server(folder)
            server.env["REPRISE_MODELS"] = model.stdout.readline().strip()
            server.start()
            try:
                server.await_ready()
                yield server
            finally:
                server.process.terminate()
                server.process.wait(45)


class Driver:
    """Lets one test drive either client."""

    def __init__(self, client, runner):
        self.client, self.runner = client, runner

    def __call__(self, value):
        async def settle():
            return await value

        return self.runner.run(settle()) if inspect.isawaitable(value) else value

    def each(self, items):
        if hasattr(items, "__iter__"):
            yield from items
            return
        iterator = aiter(items)
        while (item := self(anext(iterator, None))) is not None:
            yield item


@pytest.fixture(params=[Reprise, AsyncReprise])
def do(request):
    with asyncio.Runner() as runner:
        yield Driver(request.param, runner)
