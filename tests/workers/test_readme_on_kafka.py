"""The README's commands, on a broker with the settings of Kafka's own sample config."""

import csv
import io

from support import adult
from support.service import Worker, run

DELETIONS = 5000


def test_adult_is_loaded_thinned_and_scored(broker, tmp_path):
    def unlearnd(*arguments, **options):
        result = run(*arguments, cwd=tmp_path, **options)
        assert result.returncode == 0, result.stderr
        return result.stdout

    for split, name in (("data", "adult.csv"), ("test", "test.csv")):
        with (tmp_path / name).open("w", newline="") as file:
            writer = csv.DictWriter(file, ["id", *adult.NAMES])
            writer.writeheader()
            writer.writerows({"id": id, **row} for id, row in enumerate(adult.records(split)))

    unlearnd("init", "adult.csv", "--label", "income", "--id", "id")
    unlearnd("secrets", "new", "secrets.json")
    serve = ["serve", "--kafka", broker.address, "--secrets", "secrets.json"]
    worker = Worker(serve, tmp_path / "worker.log", cwd=tmp_path)
    try:
        worker.await_ready()
        env = {"UNLEARND_URL": worker.url}
        unlearnd("add", "income", "adult.csv", env=env)
        receipts = unlearnd("delete", "income", *range(0, 6 * DELETIONS, 6), env=env)
        verdicts = unlearnd("verify", "-", stdin=receipts, env=env)
        assert verdicts.count("signature valid") == verdicts.count("removed 1 record ") == DELETIONS
        assert f"{32_561 - DELETIONS:,}" in unlearnd("status", env=env)
        scored = list(
            csv.DictReader(io.StringIO(unlearnd("predict", "income", "test.csv", env=env)))
        )
    finally:
        worker.kill()
    assert "warning" not in worker.log.read_text()
    accuracy = sum(row["prediction"] == row["income"] for row in scored) / len(scored)
    print(f"accuracy: {accuracy:.2%}")
    assert accuracy >= 0.855
