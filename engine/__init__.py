"""Decides everything about records, versions and erasure, with no I/O, clock or chance of its own.

Start at `machine.py`, which drivers talk to. `shard.py` and `model.py` apply events, and
`ledger.py` numbers the versions and receipts.
"""
