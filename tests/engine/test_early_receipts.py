"""Receipts that are made ahead of their version's commit are those that the commit would make."""

import pytest

from support.events import delete
from support.simulation import check
from unlearnd.engine.ledger import Ledger
from unlearnd.schemas.outputs import Receipt, Release, release_hash


def publish_early(service, *meanwhile, signed=True):
    """Returns all the receipts so far, each checked against its signature and its version."""
    model = service.shard.models["m"]
    content = model.begin_version(0, service.now).run().result
    early = model.ledger.early_receipts(content, service.now)
    early.made.unsigned += early.fill_in()
    if signed:
        early.made.sign(service.keyring)
    service.stage(*meanwhile)
    model.ledger.publish_with(early)
    service.commit()
    receipts = [encoded for encoded in service.outputs if isinstance(encoded.output, Receipt)]
    hashes = {
        o.version: release_hash(data) for o, data in service.outputs if isinstance(o, Release)
    }
    for receipt, data in receipts:
        service.keyring.public_keys.verify(data)
        assert receipt.release_hash == hashes[receipt.version]
    return [(receipt.sequence, receipt.request, receipt.version) for receipt, _ in receipts]


@pytest.mark.parametrize("signed", [True, False])
def test_they_go_out_with_their_version_and_close_their_requests(service, signed):
    service.send(delete(1, request="a"), delete(2, request="b"))
    assert publish_early(service, delete(3, request="c"), signed=signed) == [
        (1, "a", 2),
        (2, "b", 2),
    ]
    service.restart()
    assert [(r.sequence, r.request) for r in service.wait() if isinstance(r, Receipt)] == [(3, "c")]


def test_they_take_no_number_that_a_reapplied_receipt_has_shown_to_be_used(service):
    service.send(delete(1, request="a"))
    used = {"version": 1, "sequence": 7, "received_at": service.now}
    assert publish_early(service, delete(2, resume=used)) == [(8, "a", 2)]


def test_they_do_not_pass_an_earlier_receipt_that_waits_for_its_commit(service):
    service.stage(delete("unknown", request="a"), delete(1, request="b"))
    assert publish_early(service) == [(1, "a", 1), (2, "b", 2)]


def test_the_invariants_hold_when_all_receipts_are_early(monkeypatch):
    made, early_receipts = [], Ledger.early_receipts
    monkeypatch.setattr("unlearnd.engine.agenda._MANY_RECEIPTS", 1)
    monkeypatch.setattr(Ledger, "early_receipts", lambda *a: made.append(1) or early_receipts(*a))
    assert all(check(seed).all_erased for seed in range(40))
    assert len(made) > 40
