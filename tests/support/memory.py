"""A shard on a journal in memory. The test moves the clock, and says when versions are made."""

import json
import secrets

from unlearnd.client.config_file import parse_config
from unlearnd.engine.message import Message
from unlearnd.engine.schedule import version_due_at
from unlearnd.engine.settings import ServiceSettings
from unlearnd.engine.shard import Shard
from unlearnd.schemas.signing import Keyring, Secrets


class MemoryService:
    def __init__(self, config, seed=None, keyring=None, entries=()):
        self.keyring = keyring or Keyring(Secrets.generate())
        self.now = 1_800_000_000.0
        self.entries = dict(entries)
        self.outputs = []
        self._seed = seed
        self.restart(config)

    def restart(self, config=None):
        """Lose all memory and start from the journal, perhaps with another config (TOML)."""
        self._config = config or self._config
        config = parse_config(self._config)
        settings = ServiceSettings(config, self.keyring, secrets.token_hex, self._seed)
        self.shard = Shard(settings, self.entries, self.now)
        self.commit()

    def send(self, *events):
        """Apply and commit events (dicts or bytes), and return the outputs that come at once."""
        self.stage(*events)
        return self.commit()

    def stage(self, *events):
        encoded = [e if isinstance(e, bytes) else json.dumps(e).encode() for e in events]
        self.shard.apply([Message(encoded, self.now)], self.now)

    def wait(self, seconds=1):
        """Let time pass, and return the versions and receipts that fall due."""
        self.now += seconds
        for model in self.shard.models.values():
            model.follow_clock(self.now)
            if version_due_at(model.ledger) <= self.now:
                model.ledger.publish(self._begin_version(model).run().result, self.now)
        return self.commit()

    def begin_version(self):
        """Start a version of model "m", and return what finishes it."""
        model = self.shard.models["m"]
        job = self._begin_version(model)

        def finish():
            model.ledger.publish(job.run().result, self.now)
            return self.commit()

        return finish

    def _begin_version(self, model):
        return model.begin_version(self.shard.position_of(model.name), self.now)

    def erase(self):
        """Take the erasures that are due as done, and return their statements."""
        for model in self.shard.models.values():
            model.follow_clock(self.now)
            if erasure := model.ledger.claim_erasure(self.now):
                model.ledger.finish_erasure(erasure, ("memory",), self.now)
        return self.commit()

    def commit(self):
        commit = self.shard.take_commit()
        commit.sign(self.keyring)
        for key, value in commit.entries.items():
            if value is None:
                self.entries.pop(key, None)
            else:
                self.entries[key] = value
        self.outputs += commit.outputs
        return [encoded.output for encoded in commit.outputs]
