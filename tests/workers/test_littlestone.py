"""Private rules through the running service."""

import re

import msgspec
import numpy as np

from support import adult
from unlearnd.client import Model, Row, connect
from unlearnd.schemas.outputs import Withdrawal

LEARNERS = ("exponential", "lists")
CONFIG = """
method = "littlestone"
learner = "{}"
privacy = {{ epsilon = 3.0, delta = 3e-6, releases = 3 }}
"""


def test_adult_rows_give_a_rule_from_each_learner_and_a_deletion_its_receipt(deploy, either_broker):
    rows, test_rows = adult.records(), adult.records("test")
    models = "".join(adult.section(name, CONFIG.format(name)) for name in LEARNERS)
    deployment = deploy(models, either_broker)
    worker = deployment.start()

    with connect(deployment.kafka_url if either_broker else worker.url, timeout=120) as client:
        for name in LEARNERS:
            client.add(name, 0, rows[0])
            too_early = client.publish(name)
            assert isinstance(too_early, Withdrawal)
            assert re.match(r"too_few_records: .* roughly [\d,]+ are needed", too_early.reason)

            assert client.add_many(name, (Row(i, row, None) for i, row in enumerate(rows))) == []
            first = client.publish(name)
            assert (first.spent, first.records, first.guarantee.private) == (2, None, True)
            assert first.rule.text.startswith("income is '>50K' if capital-gain >= ")

            receipt = client.delete(name, 7)
            deployment.keyring.public_keys.verify(msgspec.json.encode(receipt))
            assert (receipt.removed, receipt.version) == (1, first.version + 1)

            second = client.publish(name)
            assert (second.version, second.spent) == (receipt.version, 3)
            for release in (first, second):
                predictions = Model(release).predict(test_rows)
                assert np.mean(predictions == [row["income"] for row in test_rows]) >= 0.8
