"""What every method must do with every loss, inside the engine."""

import numpy as np
import pytest

from support import people
from support.memory import MemoryService
from unlearnd.learning.audit.reference import target
from unlearnd.learning.convex.methods import METHODS
from unlearnd.learning.convex.paper import PAPER_METHODS
from unlearnd.learning.encoding.encoder import Encoder
from unlearnd.schemas.outputs import Receipt, Release, Withdrawal

PEOPLE = people.records(110)
NOISE = 0.002


class Run:
    def __init__(self, method, loss, ids=range(100), seed=None, **settings):
        settings = {"method": method, "l2": 0.05} | (settings or {"noise": NOISE})
        self.config = people.config(loss, **settings)
        self.service = MemoryService(people.section(loss, **settings), seed)
        self.records = {}
        self.first = self.add({id: PEOPLE[id] for id in ids})

    @property
    def method(self):
        return self.service.shard.models["m"].learner.model.method

    def add(self, records):
        self.records |= records
        events = [{"op": "add", "model": "m", "id": id, "record": r} for id, r in records.items()]
        return self.service.send(*events) + self.service.wait()

    def delete(self, *ids, wait=True):
        for id in ids:
            self.records.pop(id, None)
        outputs = self.service.send(*({"op": "delete", "model": "m", "id": id} for id in ids))
        return outputs + self.service.wait() if wait else outputs

    def check(self, outputs):
        """The release is a retraining on exactly the records that should remain, plus noise."""
        [release] = [output for output in outputs if isinstance(output, Release)]
        encoder, method = Encoder(self.config.columns, self.config.label), self.method
        X, y = encoder.stack([encoder.encode(record) for record in self.records.values()])
        held = method.rows.take(method.rows.ids)
        assert sorted(np.c_[X, y].tolist()) == sorted(np.c_[held.X, held.y].tolist())
        assert release.records == len(self.records)
        assert release.guarantee.noise == method.sigma
        retrained = target(method, held)
        assert np.abs(release.coefficients - retrained).max() < 7 * method.sigma
        assert method.bound <= method.tolerance
        if self.config.method != "perfect":
            assert np.linalg.norm(method.secret() - retrained) <= method.tolerance
            assert not np.array_equal(release.coefficients, method.secret().round(6))
        return release


@pytest.fixture(params=[(m, loss) for m in METHODS for loss in people.LABELS], ids="-".join)
def kind(request):
    return request.param


def test_adds_replacements_and_deletes_follow_a_retraining(kind):
    run = Run(*kind)
    steps = [
        lambda: run.first,
        lambda: run.delete(0),
        lambda: run.add({100: PEOPLE[100]}),
        lambda: run.add({1: PEOPLE[101]}),
        lambda: run.add({102: PEOPLE[2]}),  # equal to a record that stays
        lambda: run.delete(2),
        lambda: run.delete(*range(3, 80)),
    ]
    releases = [run.check(step()) for step in steps]
    assert [release.version for release in releases] == list(range(1, 8))
    guarantee = releases[-1].guarantee
    assert (guarantee.method, guarantee.noise, guarantee.certified) == (kind[0], NOISE, True)
    assert guarantee.scope == ("all" if kind[0] == "checked" else "one")


def test_a_repeated_event_earns_no_fresh_noise(kind):
    run = Run(*kind)
    run.delete(0)
    assert run.add({1: PEOPLE[1]}) == []
    [receipt] = run.delete(0)
    assert (receipt.removed, receipt.version) == (0, 2)


def test_a_restart_closes_open_requests_as_a_fresh_service_would(kind):
    run = Run(*kind, seed=7)
    run.delete(0)
    run.delete(1, wait=False)
    run.service.restart()
    outputs = run.service.wait()
    release = run.check(outputs)
    [receipt] = [output for output in outputs if isinstance(output, Receipt)]
    assert (receipt.removed, receipt.version, release.version) == (1, 3, 3)
    run.check(run.delete(2))


def test_a_clean_retraining_leaves_the_state_of_a_restart(kind):
    run = Run(*kind, seed=7)
    run.delete(0)
    run.add({100: PEOPLE[100]})
    run.service.shard.models["m"].learner.retrain()
    cleaned = run.method.secret()
    run.service.restart()
    run.service.send({"op": "publish", "model": "m"})
    run.service.wait()
    noise = 10 * NOISE if kind[0] == "perfect" else 0  # its state is a release
    np.testing.assert_allclose(run.method.secret(), cleaned, rtol=0, atol=noise)


def test_down_to_no_records_and_up_again(kind):
    run = Run(*kind, ids=range(3))
    run.check(run.delete(0))
    run.check(run.delete(1))
    assert any(isinstance(output, Withdrawal) for output in run.delete(2))
    for id in range(3, 6):
        run.check(run.add({id: PEOPLE[id]}))


@pytest.mark.parametrize("method", PAPER_METHODS)
def test_with_iterations_each_release_states_the_noise_that_it_has(method):
    run = Run(method, "logistic", iterations=2 if method == "distributed" else 20)
    first, smaller = run.check(run.first), run.check(run.delete(*range(60)))
    assert first.guarantee.noise < smaller.guarantee.noise
