"""Real Apache Kafka brokers in KRaft mode, on loopback, with no Docker.

To start one by hand: `uv run --directory tests python -m support.broker`.
"""

import base64
import datetime
import hashlib
import ipaddress
import os
import shlex
import subprocess
import tempfile
import uuid
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from filelock import FileLock

from support.processes import eventually, free_port, listening

USER, PASSWORD = "unlearnd", "test-password"
JAVA = ["java", "-XX:+UseSerialGC", "-Xms256m", "-Xmx1g", "-Dlog4j2.level=WARN"]
# For a JVM with a short life: it starts with half the work, and its top speed is lower.
BRIEF = [
    "-XX:TieredStopAtLevel=1",
    "-XX:+UnlockDiagnosticVMOptions",
    "-XX:-BytecodeVerificationRemote",
]

# What Kafka's own sample config changes from the defaults, besides its addresses and its folder.
SINGLE_NODE = {
    "offsets.topic.replication.factor": 1,
    "transaction.state.log.replication.factor": 1,
    "transaction.state.log.min.isr": 1,
}

# A broker that is tuned for `erase_within = "20s"`, and starts fast.
QUICK = {
    "log.initial.task.delay.ms": 0,
    "log.retention.check.interval.ms": 1000,
    "log.cleaner.backoff.ms": 500,
    "log.cleaner.dedupe.buffer.size": 2**22,
    "log.index.size.max.bytes": 2**20,
    "offsets.topic.num.partitions": 3,
    "transaction.state.log.num.partitions": 3,
    "group.initial.rebalance.delay.ms": 0,
    "group.min.session.timeout.ms": 1000,
}
QUICK_FAILOVER = {
    "broker.session.timeout.ms": 4000,
    "broker.heartbeat.interval.ms": 500,
    "request.timeout.ms": 6000,
}


def jars(pom):
    """The folder of a pom's jars, fetched on first use."""
    cache = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "unlearnd"
    folder = cache / f"jars-{hashlib.sha256(pom.read_bytes()).hexdigest()[:12]}"
    cache.mkdir(parents=True, exist_ok=True)
    with FileLock(cache / "lock"):
        if not folder.exists():
            partial = folder.with_suffix(".partial")
            goal = ["dependency:copy-dependencies", f"-DoutputDirectory={partial}"]
            subprocess.run(["mvn", "-q", "-B", "-f", pom, *goal], check=True)
            partial.rename(folder)
    return folder


def new_cluster_id():
    return "A" + base64.urlsafe_b64encode(uuid.uuid4().bytes).decode()[1:22]


class Broker:
    """A broker with Kafka's default settings, but for those given.

    Anyone may do anything at `address`. With `secure`, `secure_address` takes SASL over TLS and
    obeys ACLs. `cluster` is the `Brokers` that it is a `node` of. A benchmark wants `top_speed`.
    """

    def __init__(
        self, home, port=None, settings=None, secure=False, cluster=None, node=1, top_speed=False
    ):
        self.home = Path(home)
        self.home.mkdir(parents=True, exist_ok=True)
        self.node = node
        self.port = port or free_port()
        self.address = f"127.0.0.1:{self.port}"
        self.log_directory = self.home / "kafka-logs"
        self.process = None
        self.quick = QUICK.items() <= (settings or {}).items()
        voters = cluster.voters if cluster else {node: f"127.0.0.1:{free_port()}"}
        properties = {
            "process.roles": "broker,controller",
            "node.id": node,
            "log.dirs": self.log_directory,
            "listeners": f"PLAINTEXT://{self.address},CONTROLLER://{voters[node]}",
            "controller.listener.names": "CONTROLLER",
            "controller.quorum.voters": ",".join(f"{n}@{at}" for n, at in voters.items()),
            **({} if cluster else SINGLE_NODE),
        }
        if secure:
            properties |= self._secure_listener(properties["listeners"])
        properties |= settings or {}
        self._properties = self.home / "server.properties"
        self._properties.write_text("".join(f"{k}={v}\n" for k, v in properties.items()))
        self._java = [*JAVA, "-cp", f"{jars(Path(__file__).with_name('pom.xml'))}/*"]
        self._server = self._java if top_speed else self._java + BRIEF
        id = cluster.id if cluster else new_cluster_id()
        tool = ["kafka.tools.StorageTool", "format", "-t", id, "-c", self._properties]
        formatted = subprocess.run([*self._java, *BRIEF, *tool], capture_output=True, text=True)
        assert formatted.returncode == 0, formatted.stdout + formatted.stderr

    def launch(self):
        with (self.home / "broker.out").open("a") as log:
            command = [*self._server, "kafka.Kafka", self._properties]
            self.process = subprocess.Popen(command, stdout=log, stderr=log)

    def await_listening(self):
        eventually(lambda: listening(self.port) or self.process.poll() is not None, timeout=180)
        assert self.process.poll() is None, (self.home / "broker.out").read_text()[-3000:]

    def start(self):
        self.launch()
        self.await_listening()

    def stop(self):
        """Shut down in good order, which first hands its partitions to other brokers."""
        self.process.terminate()
        self.process.wait(120)

    def tool(self, main):
        """The shell command for one of Kafka's own tools, such as TopicCommand."""
        main = main if "." in main else f"org.apache.kafka.tools.{main}"
        return shlex.join([*self._java, *BRIEF, main])

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.wait()

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()

    def _secure_listener(self, others):
        self.secure_address = f"127.0.0.1:{free_port()}"
        self.ca_file = self.home / "ca.pem"
        login = "org.apache.kafka.common.security.plain.PlainLoginModule required"
        return {
            "listeners": f"{others},SASL_SSL://{self.secure_address}",
            "listener.security.protocol.map": (
                "PLAINTEXT:PLAINTEXT,SASL_SSL:SASL_SSL,CONTROLLER:PLAINTEXT"
            ),
            "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
            "super.users": "User:ANONYMOUS",
            "sasl.enabled.mechanisms": "PLAIN",
            "listener.name.sasl_ssl.plain.sasl.jaas.config": f'{login} user_{USER}="{PASSWORD}";',
            "ssl.keystore.type": "PEM",
            "ssl.keystore.location": self._make_keystore(),
        }

    def _make_keystore(self):
        key = ec.generate_private_key(ec.SECP256R1())
        name = x509.Name.from_rfc4514_string("CN=unlearnd test broker")
        now = datetime.datetime.now(datetime.UTC)
        loopback = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
        certificate = (
            x509.CertificateBuilder(
                name, name, key.public_key(), 1, now, now + datetime.timedelta(days=7)
            )
            .add_extension(loopback, critical=False)
            .sign(key, hashes.SHA256())
            .public_bytes(serialization.Encoding.PEM)
        )
        private = key.private_bytes(
            serialization.Encoding.PEM,
            serialization.PrivateFormat.PKCS8,
            serialization.NoEncryption(),
        )
        self.ca_file.write_bytes(certificate)
        keystore = self.home / "keystore.pem"
        keystore.write_bytes(private + certificate)
        return keystore


class Brokers:
    """Three brokers, each of them a controller too. `address` names them all."""

    def __init__(self, home, settings=None):
        self.id = new_cluster_id()
        self.voters = {node: f"127.0.0.1:{free_port()}" for node in (1, 2, 3)}
        self.nodes = {
            node: Broker(Path(home) / f"broker-{node}", settings=settings, cluster=self, node=node)
            for node in self.voters
        }
        self.address = ",".join(broker.address for broker in self)
        self.quick = self.nodes[1].quick

    def __iter__(self):
        return iter(self.nodes.values())

    def __enter__(self):
        try:
            for broker in self:
                broker.launch()
            for broker in self:
                broker.await_listening()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        for broker in self:
            broker.kill()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as home, Broker(home, port=9092) as broker:
        print(f"Kafka is listening on {broker.address}. Ctrl-C stops it and discards its data.")
        try:
            broker.process.wait()
        except KeyboardInterrupt:
            print()
