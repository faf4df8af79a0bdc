"""A seeded stream of mixed events, and what a plain replay of it would leave."""

import itertools
import random
import re
import time
from collections import Counter, defaultdict

from support.events import add, delete, forget
from support.service import small_record

MODELS = ("a", "d")  # on different partitions
MARKER = re.compile(rb"<<\d+>>")


class Script:
    """Each record's `note` is a marker of its own, so that its bytes can be looked for."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.records = {model: {} for model in MODELS}
        self.receipts = Counter()  # by model and request
        self.removed = defaultdict(set)  # the markers, by model and request
        self.asked_at = {}
        self._deleted = set()
        self._forgotten = set()
        self._steps = itertools.count()

    def batch(self):
        return [self._event(next(self._steps)) for _ in range(self.random.randint(1, 30))]

    def _event(self, step):
        model, roll = self.random.choice(MODELS), self.random.random()
        id = step // 10 + self.random.randrange(200)
        # A forget crosses partitions, so only ids with no subject are readmitted.
        subject = f"s{id // 6}" if id % 2 else None
        if roll < 0.75:
            record = small_record(step) | {"note": f"<<{step}>>"}
            readmit = subject is None and roll < 0.3
            if readmit or not ((model, id) in self._deleted or subject in self._forgotten):
                self.records[model][id] = record
                self._deleted.discard((model, id))
            return add(id, subject, model, record, readmit=readmit)
        request = f"r{step}"
        self.asked_at[request] = time.monotonic()
        if roll < 0.98 or subject is None:
            self._deleted.add((model, id))
            self._remove(model, request, [id])
            return delete(id, model, request=request)
        self._forgotten.add(subject)
        for name in MODELS:
            self._remove(name, request, range(id // 6 * 6 + 1, id // 6 * 6 + 6, 2))
        return forget(subject, request=request)

    def _remove(self, model, request, ids):
        self.receipts[model, request] += 1
        for id in ids:
            if record := self.records[model].pop(id, None):
                self.removed[model, request].add(record["note"].encode())
