"""The compose file. Its services run here as plain processes, so no Docker engine is needed."""

import json
import os
import re
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import msgspec
import pytest
import yaml

import support.broker
from support.needs import program
from support.processes import eventually, free_port, listening
from unlearnd.cli.demo.samples import customers
from unlearnd.client import UnlearndError, connect
from unlearnd.client.config_file import load_config
from unlearnd.client.proof import authenticate, judge

ROOT = Path(__file__).parents[2]
SERVICES = yaml.safe_load((ROOT / "docker-compose.yml").read_text())["services"]
DOCKERFILE = (ROOT / "Dockerfile").read_text()


class Container:
    """A service's commands and environment, with its mounts and addresses made local."""

    def __init__(self, name, home, addresses):
        self.service, self.home = SERVICES[name], home
        self.local = {"$$": "$", "0.0.0.0": "127.0.0.1", **addresses}
        for volume in self.service.get("volumes", []):
            source, target, *_ = volume.split(":")
            if not source.startswith("."):
                (home / source).mkdir(exist_ok=True)
            self.local[target] = str((ROOT if source.startswith(".") else home) / source)
        given = self.service.get("environment", {})
        self.env = {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
        self.env |= {key: self.localise(value) for key, value in given.items()}
        self.log = home / f"{name}-{time.monotonic_ns()}.log"

    def localise(self, text):
        pattern = rf"(?<!\w)(?:{'|'.join(map(re.escape, self.local))})"
        return re.sub(pattern, lambda found: self.local[found[0]], text)

    @property
    def command(self):
        image = json.loads(re.search(r"^ENTRYPOINT (.*)", DOCKERFILE, re.M)[1])
        words = self.service.get("entrypoint", image) + self.service["command"]
        return list(map(self.localise, words))

    def start(self, stack, command=None):
        log = stack.enter_context(self.log.open("a"))
        self.process = subprocess.Popen(
            command or self.command, env=self.env, cwd=self.home, stdout=log, stderr=log
        )
        stack.callback(self.process.wait)
        stack.callback(self.process.kill)
        return self.process

    def wait_until(self, condition):
        eventually(lambda: self.process.poll() is not None or condition(), 240, 0.5)
        assert self.process.poll() is None, self.log.read_text()[-3000:]

    def healthy(self):
        check = map(self.localise, self.service["healthcheck"]["test"][1:])
        return subprocess.run(list(check), env=self.env, capture_output=True).returncode == 0


def start_kafka(kafka, stack):
    """As the official image does it: its own wrapper turns the environment into properties."""
    jars = support.broker.jars(Path(support.broker.__file__).with_name("pom.xml"))
    java = [*support.broker.JAVA, *support.broker.BRIEF, "-cp", f"{jars}/*"]
    (empty := kafka.home / "empty").mkdir()
    setup = ["kafka.docker.KafkaDockerWrapper", "setup", "-D", empty, "-M", empty, "-F", kafka.home]
    assert kafka.start(stack, java + setup).wait() == 0, kafka.log.read_text()
    kafka.start(stack, [*java, "kafka.Kafka", kafka.home / "server.properties"])


def test_compose_accepts_the_file():
    checked = subprocess.run([program("docker-compose"), "config"], cwd=ROOT, capture_output=True)
    assert checked.returncode == 0, checked.stderr


@pytest.mark.parametrize("name", SERVICES)
def test_a_service_is_pinned_checked_and_on_loopback(name):
    service = SERVICES[name]
    images = [service["image"]] if "image" in service else re.findall(r"FROM (\S+)", DOCKERFILE)
    assert all(re.search(r":v?\d+\.\d+\.\d+", image) for image in images)
    for port in service.get("ports", []):
        assert port.startswith("127.0.0.1:")
        assert service["healthcheck"]["test"]
    for volume in service.get("volumes", []):
        assert not volume.startswith(".") or (ROOT / volume.split(":")[0]).exists()


def test_the_image_gets_every_package_and_is_not_root():
    packages = {path.parent.name for path in ROOT.glob("*/py.typed")}
    assert packages <= set(re.findall(r"^!(.*)", (ROOT / ".dockerignore").read_text(), re.M))
    assert int(re.findall(r"^USER (.*)", DOCKERFILE, re.M)[-1]) > 0


def test_the_config_is_the_demos_model():
    sample = customers()
    assert load_config(ROOT / "deploy/unlearnd.toml").models == {sample.model: sample.config}


@pytest.mark.timeout(600)
def test_two_workers_unlearn_what_the_producer_sends(tmp_path):
    program("java")
    program("mvn")
    broker = {port: free_port() for port in (9092, 19092, 19093)}
    addresses = {f"kafka:{port}": f"127.0.0.1:{local}" for port, local in broker.items()}
    addresses["127.0.0.1:9092"] = addresses["kafka:9092"]
    ports = [free_port(), free_port()]

    with ExitStack() as stack:
        start_kafka(kafka := Container("kafka", tmp_path, addresses), stack)
        setup, made = Container("setup", tmp_path, addresses), []
        for _ in range(2):  # it runs at every `up`, and must replace nothing
            assert setup.start(stack).wait() == 0, setup.log.read_text()
            made.append(
                [(tmp_path / f).read_text() for f in ("token/value", "secrets/secrets.json")]
            )
        assert made[0] == made[1]
        kafka.wait_until(lambda: listening(broker[19092]))

        workers = [Container("worker", tmp_path, addresses | {"8350": str(p)}) for p in ports]
        for worker in workers:
            worker.start(stack)
        for worker in workers:
            worker.wait_until(worker.healthy)
        (producer := Container("producer", tmp_path, addresses)).start(stack)

        urls, token = [f"http://127.0.0.1:{port}" for port in ports], made[0][0].strip()
        clients = [stack.enter_context(connect(url, token=token)) for url in urls]
        for client in clients:
            producer.wait_until(lambda client=client: client.receipts(request="ticket-1"))
            documents = map(msgspec.json.encode, client.receipts(request="ticket-1"))
            [verdict] = judge(authenticate(documents, client.keys()), time.time())
            assert verdict.receipt.removed == 1
        models = [client.status().models[0] for client in clients]
        assert sorted(model.live is None for model in models) == [False, True]
        assert all(model.records > 39_000 for model in models)
        with connect(urls[0]) as stranger, pytest.raises(UnlearndError, match="bearer token"):
            stranger.status()

        for container in (producer, *workers):  # as `docker compose stop` does
            container.process.terminate()
            assert container.process.wait(30) == 0, container.log.read_text()
        for worker in workers:
            lines = [json.loads(line) for line in worker.log.read_text().splitlines()]
            assert lines[-1]["message"] == "stopped"
