"""Kafka Connect in standalone mode, running Debezium's PostgreSQL connectors."""

import json
import subprocess
from contextlib import contextmanager
from pathlib import Path

from support.broker import BRIEF, JAVA, jars
from support.processes import eventually, free_port

WORKER = """\
bootstrap.servers={brokers}
listeners=http://127.0.0.1:{port}
offset.storage.file.filename={home}/offsets
key.converter=org.apache.kafka.connect.json.JsonConverter
value.converter=org.apache.kafka.connect.json.JsonConverter
plugin.discovery=service_load
"""

WITHOUT_SCHEMAS = {
    f"{part}.converter{key}": value
    for part in ("key", "value")
    for key, value in (
        ("", "org.apache.kafka.connect.json.JsonConverter"),
        (".schemas.enable", "false"),
    )
}
FLATTENED = {
    "transforms": "unwrap",
    "transforms.unwrap.type": "io.debezium.transforms.ExtractNewRecordState",
}


@contextmanager
def kafka_connect(home, broker, database, connectors):
    """`connectors` gives each one's own settings by its name, which is its topics' prefix too.

    Yields once they have all taken their snapshots and follow the database.
    """
    files = [home / "connect.properties"]
    files[0].write_text(WORKER.format(brokers=broker.address, port=free_port(), home=home))
    for name, settings in connectors.items():
        config = {
            "connector.class": "io.debezium.connector.postgresql.PostgresConnector",
            "plugin.name": "pgoutput",
            "database.hostname": "127.0.0.1",
            "database.port": str(database.port),
            "database.user": "postgres",
            "database.dbname": "postgres",
            "topic.prefix": name,
            "slot.name": name,
            "publication.name": name,
            "poll.interval.ms": "50",
            "topic.creation.default.replication.factor": "1",
            "topic.creation.default.partitions": "1",
        }
        files.append(home / f"{name}.json")
        files[-1].write_text(json.dumps({"name": name, "config": config | settings}))

    def streaming():
        said = output.read_text()
        assert process.poll() is None, said[-3000:]
        assert "Task is being killed" not in said, said[-3000:]
        slots = database.sql("SELECT count(*) FROM pg_stat_replication WHERE state = 'streaming'")
        return int(slots) == len(connectors)

    libraries = jars(Path(__file__).with_name("pom.xml"))
    java = [*JAVA, *BRIEF, "-cp", f"{libraries}/*"]
    output = home / "connect.out"
    with output.open("w") as log:
        command = [*java, "org.apache.kafka.connect.cli.ConnectStandalone", *files]
        process = subprocess.Popen(command, stdout=log, stderr=log)
    try:
        eventually(streaming, timeout=180, interval=0.5)
        yield
    finally:
        process.kill()
        process.wait()
