"""The engine on a journal in memory, with a clock that the test moves."""

import json

from unlearnd.engine.replay import publish_due
from unlearnd.engine.shard import Message, Shard
from unlearnd.engine.terms import Terms
from unlearnd.schemas.config_file import parse_config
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
        terms = Terms(parse_config(self._config), self.keyring, seed=self._seed)
        self.shard = Shard(terms, self.entries, self.now)
        self.commit()

    def send(self, *events):
        """Apply and commit events (dicts or bytes), and return the outputs that come at once."""
        encoded = [e if isinstance(e, bytes) else json.dumps(e).encode() for e in events]
        self.shard.apply([Message(encoded, self.now)])
        return self.commit()

    def wait(self, seconds=1):
        """Let time pass, and return the versions and receipts that fall due."""
        self.now += seconds
        publish_due(self.shard, self.now, self.now)
        return self.commit()

    def erase(self):
        """Do the eraser's part, and return its statements."""
        for model in self.shard.models.values():
            if debt := model.releases.debts.claim(self.now):
                model.releases.debts.discharge(debt, ("memory",), self.now)
        return self.commit()

    def commit(self):
        commit = self.shard.take_commit()
        for key, value in commit.entries.items():
            if value is None:
                self.entries.pop(key, None)
            else:
                self.entries[key] = value
        self.outputs += commit.outputs
        return [encoded.output for encoded in commit.outputs]
