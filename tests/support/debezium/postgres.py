"""A real PostgreSQL server with logical decoding, on loopback."""

import os
import shutil
import signal
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

from support.needs import program
from support.processes import eventually, free_port


def _tool(name):
    """Debian keeps the server's programs off the PATH."""
    return max(Path("/usr/lib/postgresql").glob(f"*/bin/{name}"), default=None) or program(name)


class Postgres:
    def __init__(self):
        self.port = free_port()
        self._client = ["-h", "127.0.0.1", "-p", str(self.port), "-U", "postgres"]

    def sql(self, statements):
        psql = [_tool("psql"), *self._client, "-XAtq", "-v", "ON_ERROR_STOP=1"]
        done = subprocess.run(psql, input=statements, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    def ready(self):
        return subprocess.run([_tool("pg_isready"), *self._client, "-q"]).returncode == 0


@contextmanager
def postgres():
    # The server will not run as root, and its user cannot enter pytest's folders.
    user = "postgres" if os.getuid() == 0 else None
    with tempfile.TemporaryDirectory() as home:
        if user:
            shutil.chown(home, user)
        database = Postgres()
        initdb = [_tool("initdb"), "-D", home, "-U", "postgres", "-A", "trust", "-E", "UTF8", "-N"]
        subprocess.run(initdb, user=user, cwd=home, check=True, capture_output=True)
        options = ["-h", "127.0.0.1", "-p", str(database.port), "-k", "", "-c", "wal_level=logical"]
        server = subprocess.Popen([_tool("postgres"), "-D", home, *options], user=user, cwd=home)
        try:
            eventually(database.ready)
            yield database
        finally:
            server.send_signal(signal.SIGQUIT)
            server.wait()
