"""An index of the outputs, which HTTP answers from.

Receipts, statements and rejections are in SQLite, so that they never pile up in memory. The latest
versions are in memory only, so that the index holds nothing that would need erasing.
"""

import sqlite3
import time
from collections.abc import Iterable, Sequence
from typing import Any

import msgspec

from unlearnd.engine.journal import Encoded
from unlearnd.schemas.events import answers
from unlearnd.schemas.journal import PendingErasure
from unlearnd.schemas.outputs import Receipt, Rejection, Statement, Version
from unlearnd.schemas.parts import assemble, whole
from unlearnd.schemas.times import instant, stamp
from unlearnd.workers.database import Database, execute_in_bulk
from unlearnd.workers.predictions import Served
from unlearnd.workers.receipt_index import INDEXES, Query, ReceiptIndex

REJECTIONS_KEPT = 7 * 86400

_DELETION = " OR ".join(
    f"""instr(data, CAST('"op":"{op}"' AS BLOB))""" for op in ("delete", "forget", "drop")
)
_SCHEMA = f"""
CREATE TABLE IF NOT EXISTS receipts (
    model TEXT, sequence INTEGER, request TEXT, target TEXT,
    received_at TEXT, erase_by TEXT, data BLOB
);
CREATE INDEX IF NOT EXISTS receipts_by_model ON receipts (model, sequence);
CREATE TABLE IF NOT EXISTS statements (model TEXT, through_sequence INTEGER, data BLOB);
CREATE INDEX IF NOT EXISTS statements_by_model ON statements (model, through_sequence);
CREATE TABLE IF NOT EXISTS rejections (request TEXT, received_at TEXT, data BLOB);
CREATE INDEX IF NOT EXISTS rejections_by_request ON rejections (request);
CREATE INDEX IF NOT EXISTS rejections_by_time ON rejections (received_at);
CREATE INDEX IF NOT EXISTS rejected_deletions ON rejections (received_at) WHERE {_DELETION};
{INDEXES}
"""


class Catalog:
    def __init__(self, database: Database) -> None:
        self.latest: dict[str, Encoded] = {}
        # By private model: the first deletion to be promised the latest of its promised versions.
        self.promises: dict[str, PendingErasure] = {}
        self._served: dict[str, Served] = {}
        self.receipts = ReceiptIndex(database)
        self._database = database

    async def create(self) -> None:
        await self._database.run(lambda db: db.executescript(_SCHEMA))

    async def add(self, outputs: Sequence[Encoded]) -> None:
        await self._database.run(lambda db: insert_outputs(db, outputs))
        self.remember(outputs)

    def remember(self, outputs: Sequence[Encoded]) -> None:
        """Serve the versions among outputs that are committed."""
        for encoded in outputs:
            if isinstance(encoded.output, Version):
                self.latest[encoded.output.model] = encoded
                for name in encoded.output.model, whole(encoded.output.model):
                    self._served.pop(name, None)
            elif isinstance(encoded.output, Receipt) and encoded.output.guarantee.private:
                self._remember_promise(encoded.output)

    def _remember_promise(self, receipt: Receipt) -> None:
        earlier = self.promises.get(receipt.model)
        if earlier is None or earlier.version < receipt.version:
            times = instant(receipt.received_at), instant(receipt.erase_by)
            self.promises[receipt.model] = PendingErasure(*times, receipt.version)

    def served(self, name: str, parts: int) -> Served | None:
        """The latest version of a part, or of a model that has so many."""
        if name not in self._served:
            if parts > 1 and (version := assemble(name, parts, self.version)):
                self._served[name] = Served(msgspec.json.encode(version))
            elif parts == 1 and name in self.latest:
                self._served[name] = Served(self.latest[name].data)
        return self._served.get(name)

    def version(self, name: str) -> Version | None:
        """The latest of a whole model or of one part."""
        output = self.latest[name].output if name in self.latest else None
        return output if isinstance(output, Version) else None

    async def rejections(self, last: int | None = None, request: str | None = None) -> list[bytes]:
        """Rejections, oldest first, of a request and of its parts, named REQUEST/PART."""
        if request:
            where, values = "request >= ? AND request < ?", [request, request + "0"]
        else:  # a reply is only for whoever asked
            where, values = """instr(data, CAST('"code":"reply"' AS BLOB)) = 0""", []
        query = f"SELECT data, request FROM rejections WHERE {where} ORDER BY rowid DESC LIMIT ?"
        rows = await self._select(query, *values, last or -1)
        return [row[0] for row in reversed(rows) if not request or answers(row[1], request)]

    async def rejected_deletions(self, query: Query, last: int) -> list[bytes]:
        """Newest first. No number of other rejections can crowd them out."""
        sql = f"""
            SELECT data FROM rejections INDEXED BY rejected_deletions
            WHERE ({_DELETION}) AND received_at >= ? AND received_at < ?
            AND (? IS NULL OR request = ?) ORDER BY received_at DESC LIMIT ?
        """
        period = query.after.received_at, query.before.received_at
        return [data for (data,) in await self._select(sql, *period, *[query.request] * 2, last)]

    async def progress(self, model: str) -> tuple[int, int, str | None]:
        """The model's last receipt, the last that is erased, and when the next must be."""
        query = """
            WITH erased AS (
                SELECT coalesce(max(through_sequence), 0) AS through FROM statements WHERE model = ?
            )
            SELECT
                (SELECT coalesce(max(sequence), 0) FROM receipts WHERE model = ?),
                through,
                (SELECT erase_by FROM receipts WHERE model = ? AND sequence > through
                 ORDER BY sequence LIMIT 1)
            FROM erased
        """
        [(receipts, erased_through, erase_by)] = await self._select(query, model, model, model)
        return receipts, erased_through, erase_by

    async def _select(self, query: str, *values: object) -> list[Any]:
        return await self._database.run(lambda db: db.execute(query, values).fetchall())


def insert_outputs(db: sqlite3.Connection, outputs: Iterable[Encoded]) -> list[Any]:
    """Within a caller's transaction. Returns the rows that are kept for good."""
    receipts, statements, rejections = [], [], []
    for o, data in outputs:
        if isinstance(o, Receipt):
            receipts.append(
                (o.model, o.sequence, o.request, o.target, o.received_at, o.erase_by, data)
            )
        elif isinstance(o, Statement):
            statements.append((o.model, o.through_sequence, data))
        elif isinstance(o, Rejection):
            rejections.append((o.request, o.received_at, data))
    execute_in_bulk(db, "INSERT INTO receipts VALUES {rows}", receipts)
    execute_in_bulk(db, "INSERT INTO statements VALUES {rows}", statements)
    if rejections:
        execute_in_bulk(db, "INSERT INTO rejections VALUES {rows}", rejections)
        expired = stamp(time.time() - REJECTIONS_KEPT)
        db.execute("DELETE FROM rejections WHERE received_at < ?", (expired,))
    return [*receipts, *statements]
