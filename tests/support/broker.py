"""A real Apache Kafka broker in KRaft mode, on loopback, with no Docker.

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

# The delays are those of a broker tuned for `erase_within = "30s"`.
PROPERTIES = """\
process.roles=broker,controller
node.id=1
log.dirs={logs}
listeners=PLAINTEXT://127.0.0.1:{port},SASL_SSL://127.0.0.1:{tls},CONTROLLER://127.0.0.1:{control}
controller.listener.names=CONTROLLER
listener.security.protocol.map=PLAINTEXT:PLAINTEXT,SASL_SSL:SASL_SSL,CONTROLLER:PLAINTEXT
controller.quorum.bootstrap.servers=127.0.0.1:{control}
auto.create.topics.enable=false
offsets.topic.replication.factor=1
offsets.topic.num.partitions=1
transaction.state.log.replication.factor=1
transaction.state.log.min.isr=1
transaction.state.log.num.partitions=1
group.initial.rebalance.delay.ms=0
group.min.session.timeout.ms=1000
broker.session.timeout.ms=3000
broker.heartbeat.interval.ms=500
log.initial.task.delay.ms=0
log.retention.check.interval.ms=1000
log.cleaner.backoff.ms=500
log.cleaner.dedupe.buffer.size=33554432
log.index.size.max.bytes=1048576
authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer
super.users=User:ANONYMOUS
sasl.enabled.mechanisms=PLAIN
listener.name.sasl_ssl.plain.sasl.jaas.config=\
org.apache.kafka.common.security.plain.PlainLoginModule required user_{user}="{password}";
ssl.keystore.type=PEM
ssl.keystore.location={keystore}
"""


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


class Broker:
    """Anyone may do anything at `address`. `secure_address` takes SASL over TLS and obeys ACLs."""

    def __init__(self, home, port=None):
        self.home = Path(home)
        self.port = port or free_port()
        self.log_directory = self.home / "kafka-logs"
        self.ca_file = self.home / "ca.pem"
        self.address = f"127.0.0.1:{self.port}"
        tls = free_port()
        self.secure_address = f"127.0.0.1:{tls}"
        self._java = [*JAVA, "-cp", f"{jars(Path(__file__).with_name('pom.xml'))}/*"]
        self._properties = self.home / "server.properties"
        self._properties.write_text(
            PROPERTIES.format(
                logs=self.log_directory,
                port=self.port,
                tls=tls,
                control=free_port(),
                user=USER,
                password=PASSWORD,
                keystore=self._make_keystore(),
            )
        )
        cluster = "A" + base64.urlsafe_b64encode(uuid.uuid4().bytes).decode()[1:22]
        arguments = ["format", "-t", cluster, "-c", self._properties, "--standalone"]
        tool = [*self._java, "kafka.tools.StorageTool", *arguments]
        formatted = subprocess.run(tool, capture_output=True, text=True)
        assert formatted.returncode == 0, formatted.stdout + formatted.stderr

    def start(self):
        output = self.home / "broker.out"
        with output.open("a") as log:
            command = [*self._java, "kafka.Kafka", self._properties]
            self.process = subprocess.Popen(command, stdout=log, stderr=log)
        eventually(lambda: listening(self.port) or self.process.poll() is not None, timeout=180)
        assert self.process.poll() is None, output.read_text()[-3000:]

    def tool(self, main):
        """The shell command for one of Kafka's own tools, such as TopicCommand."""
        return shlex.join(
            [*self._java, "-XX:TieredStopAtLevel=1", f"org.apache.kafka.tools.{main}"]
        )

    def kill(self):
        self.process.kill()
        self.process.wait()

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()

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


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as home, Broker(home, port=9092) as broker:
        print(f"Kafka is listening on {broker.address}. Ctrl-C stops it and discards its data.")
        try:
            broker.process.wait()
        except KeyboardInterrupt:
            print()
