"""Takes a guide's code blocks in order, and does what the guide says with each.

A `text` block shows what the block before it prints. In it, `…` stands for anything.
"""

import os
import re
import signal
import subprocess
import sys
import urllib.error
import urllib.request
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from support.processes import eventually, free_port

GUIDES = Path(__file__).parents[2] / "docs" / "guides"
_FENCED = re.compile(r"^```(\w+)\n(.*?)^```", re.DOTALL | re.MULTILINE)


class Block(NamedTuple):
    language: str
    code: str
    shown: str | None = None


class Reader:
    """Works in `folder`. The guides' ports become free ones, and nothing else is changed."""

    def __init__(self, folder):
        self.folder = folder
        self.blocks = []
        self.terminals = []
        self.ports = {port: free_port() for port in (8000, 8350, 8351, 9092)}
        # A contributor's own UNLEARND_KAFKA or UNLEARND_URL must not reach these commands.
        self.environment = {k: v for k, v in os.environ.items() if not k.startswith("UNLEARND_")}
        self.environment["UNLEARND_URL"] = self.url(8350)
        self.environment["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"

    def url(self, port):
        return f"http://127.0.0.1:{self.ports[port]}"

    def open(self, page):
        self.blocks = []
        for language, code in _FENCED.findall((GUIDES / page).read_text(encoding="utf-8")):
            if language == "text":
                self.blocks[-1] = self.blocks[-1]._replace(shown=code)
            else:
                self.blocks.append(Block(language, self._with_free_ports(code)))

    def take(self, language, words):
        """The next block. `words` are a part of it, which keeps a test in step with its guide."""
        block = self.blocks.pop(0)
        assert block.language == language, block
        assert words in block.code, block
        return block

    def run(self, words):
        """Run the next block, which must succeed and print what is shown. Returns its output."""
        block = self.take("sh", words)
        status, output = self.shell(block.code)
        assert status == 0, output
        assert _matches(block.shown, output), f"shown:\n{block.shown}\nprinted:\n{output}"
        return output

    def run_until_shown(self, words):
        """As `run`, where the guide says to wait."""
        block = self.blocks[0]
        assert words in block.code, block
        with suppress(TimeoutError):  # `run` then says what was printed instead
            eventually(lambda: _matches(block.shown, self.shell(block.code)[1]), interval=0.5)
        return self.run(words)

    def start(self, words, port=8350, ready="/readyz"):
        """Leave the next block running in a terminal of its own."""
        terminal = Terminal(self, self.take("sh", words).code, self.url(port) + ready)
        self.terminals.append(terminal)
        terminal.start()
        return terminal

    def save(self, name):
        (self.folder / name).write_text(self.take("python", "").code)

    def shell(self, code):
        """The exit status and the output of some commands. What they export is kept."""
        exported = self.folder / ".exported"
        result = subprocess.run(
            ["bash", "-e", "-o", "pipefail", "-c", f"{code}\nenv -0 > {exported.name}"],
            cwd=self.folder,
            env=self.environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
        )
        if result.returncode == 0:
            self.environment = dict(v.split("=", 1) for v in exported.read_text().split("\0") if v)
        return result.returncode, result.stdout

    def _with_free_ports(self, code):
        code = code.replace("unlearnd serve\n", "unlearnd serve --port 8350\n")
        ports = "|".join(map(str, self.ports))
        return re.sub(rf"\b({ports})\b", lambda found: str(self.ports[int(found[0])]), code)


class Terminal:
    """One command that keeps running. It is ready once `url` gets an answer other than 503."""

    def __init__(self, reader, command, url):
        self._reader, self._command, self._url = reader, command, url
        self.log = reader.folder / f"terminal-{len(reader.terminals)}.log"

    def start(self):
        with self.log.open("a") as log:
            self.process = subprocess.Popen(
                ["bash", "-c", f"exec {self._command}"],
                cwd=self._reader.folder,
                env=self._reader.environment,
                stdout=log,
                stderr=log,
                # A test run in the background ignores Ctrl-C, and its children would too.
                preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
            )
        eventually(lambda: self.process.poll() is not None or fetch(self._url)[0] not in (0, 503))
        assert self.process.poll() is None, self.log.read_text()

    def ctrl_c(self):
        self.process.send_signal(signal.SIGINT)
        assert self.process.wait(60) == 0, self.log.read_text()

    def kill(self):
        self.process.kill()
        self.process.wait()


def fetch(url, body=None):
    """The status and body of a GET or, with a body, a POST. No answer is status 0."""
    try:
        with urllib.request.urlopen(url, body, timeout=30) as response:
            return response.status, response.read()
    except urllib.error.HTTPError as error:
        return error.code, error.read()
    except OSError:
        return 0, b""


def _matches(shown, output):
    if shown is None:
        return True
    pattern = ".*".join(map(re.escape, _squeezed(shown).split("…")))
    return re.fullmatch(pattern, _squeezed(output)) is not None


def _squeezed(text):
    """A table's padding and the length of its rule depend on its figures."""
    return " ".join(re.sub("─+", "─", text).split())
