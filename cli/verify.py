"""`unlearnd verify`: says what each receipt proves, and what it does not."""

import dataclasses
import json
import time
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

import click
import msgspec

from unlearnd.cli.options import FILE
from unlearnd.cli.terminal import count, say
from unlearnd.client import connect
from unlearnd.client.proof import WORST_FIRST, Verdict, authenticate, judge
from unlearnd.client.report import signed_in_page
from unlearnd.schemas.errors import UnlearndError
from unlearnd.schemas.events import split_body
from unlearnd.schemas.parts import whole
from unlearnd.schemas.signing import PublicKeys


@click.command()
@click.argument("file", metavar="RECEIPT", type=click.File("rb"))
@click.option("--key", type=FILE, help="Public keys, from /v1/keys or `secrets public`.")
@click.option("--url", metavar="URL", help="The service to ask for keys and statements.")
@click.option("--strict", is_flag=True, help="Exit with 4 if any verdict has a BUT.")
@click.option("--json", "as_json", is_flag=True, help="Print a line of JSON for each receipt.")
def verify(file: BinaryIO, key: Path | None, url: str | None, strict: bool, as_json: bool) -> None:
    """Check receipts or an HTML report ("-" for stdin): is each unlearned, erased or overdue?

    A verdict's first line ends with NOTHING HELD, BUT INCOMPLETE, BUT LATE or BUT READMITTED where
    they apply. With --key and no --url it works offline, on the statements in the file. Exits with
    1 for a forged receipt, and with 3 for an overdue one.
    """
    data, keys = file.read(), _read_keys(key) if key else None
    carried = signed_in_page(data)
    documents = split_body(data if carried is None else carried)
    if keys and not url:
        verdicts = judge(authenticate(documents, keys), time.time())
    else:
        with connect(url) as client:
            verdicts = client.verify(documents, keys)
    if not verdicts:
        raise UnlearndError(f"{file.name} holds no receipt")
    for verdict in verdicts if as_json else _by_model(verdicts):
        click.echo(json.dumps(_fields(verdict)) if as_json else explain(verdict))
    if carried is not None:
        say(
            "These verdicts are from the signed documents inside the report. Its own text is not "
            "signed, so where the two differ, trust these."
        )
    if any(verdict.state == "overdue" for verdict in verdicts):
        raise SystemExit(3)
    if strict and any(verdict.buts for verdict in verdicts):
        raise SystemExit(4)


def _by_model(verdicts: list[Verdict]) -> list[Verdict]:
    """People see one model, so the parts that one event reached share a verdict."""
    groups: dict[object, dict[tuple[str, int], Verdict]] = defaultdict(dict)
    for place, verdict in enumerate(verdicts):
        r = verdict.receipt
        event = r.request, r.nonce, r.op, r.target, r.received_at, whole(r.model)
        groups[event if r.parts else place][r.model, r.sequence] = verdict
    return [_joined(list(parts.values())) for parts in groups.values()]


def _joined(parts: list[Verdict]) -> Verdict:
    """As bad as the worst part."""
    if len(by_part := {part.receipt.model: part.receipt for part in parts}) == 1:
        return max(parts, key=lambda part: part.receipt.removed)
    worst = max(
        parts,
        key=lambda v: (-WORST_FIRST.index(v.state), v.statement.erased_at if v.statement else ""),
    )
    receipt = msgspec.structs.replace(
        worst.receipt,
        model=whole(worst.receipt.model),
        removed=sum(part.receipt.removed for part in parts),
        unattributed=sum(receipt.unattributed or 0 for receipt in by_part.values()),
    )
    answers = [part.readmitted for part in parts]
    readmitted = any(answers) or (None if None in answers else False)
    return dataclasses.replace(worst, receipt=receipt, readmitted=readmitted)


def explain(verdict: Verdict) -> str:
    receipt = verdict.receipt
    first = f"{verdict.state.upper()}: request {json.dumps(receipt.request)}, signature valid"
    return "\n  ".join([", ".join([first, *verdict.endings]), *_details(verdict)])


def _details(verdict: Verdict) -> Iterator[str]:
    receipt, statement, model = verdict.receipt, verdict.statement, verdict.receipt.model
    removed = count(receipt.removed, "record")
    yield f"{receipt.op} removed {removed} from {model} at {receipt.received_at};"
    version = f"version {receipt.version}"
    if receipt.parts and model == whole(model):
        version = "each part's version in its receipt"
    if verdict.readmitted:
        yield f"{version} was free of them, but what it names was added again,"
        yield f"and {model} holds it now."
    elif receipt.removed:
        yield f"{version} and all later ones are free of them, unless readmitted."
    elif receipt.target:
        yield "none was found under that key. If there should be one, check the key's spelling."
    else:
        yield "there were none to remove."
    if receipt.actor:
        yield f"Asked for by {json.dumps(receipt.actor, ensure_ascii=False)}."
    if statement:
        late = f", after its deadline of {receipt.erase_by}," if verdict.late else ""
        yield f"Erased at {statement.erased_at}{late} from {', '.join(statement.stores)}."
    else:
        tense = "was" if verdict.state == "overdue" else "is"
        yield f"No erasure statement yet; it {tense} due by {receipt.erase_by}."
    if receipt.unattributed:
        kept = count(receipt.unattributed, "record")
        yield f"{model} kept {kept} with no subject, which may be this person's."
    if receipt.as_typed:
        yield (
            f"{model} kept {count(receipt.as_typed, 'record')} from before keys were canonical, "
            "perhaps under another spelling of this one."
        )
    if verdict.lacking:
        yield f"The request also reached {', '.join(verdict.lacking)}; the file lacks that receipt."
    if verdict.readmitted is None:
        yield "Offline, or with no answer from the service, we cannot know if it was readmitted."
    if not receipt.guarantee.certified:
        yield "NOT CERTIFIED: the model's noise came from a seed."


def _fields(verdict: Verdict) -> dict[str, Any]:
    receipt, statement = verdict.receipt, verdict.statement
    copied = ("request", "model", "sequence", "op", "target", "removed", "version", "erase_by")
    return {
        "state": verdict.state,
        "endings": verdict.endings,
        **{name: getattr(receipt, name) for name in copied},
        "actor": receipt.actor,
        "erased_at": statement and statement.erased_at,
        "incomplete": verdict.incomplete,
        "late": verdict.late,
        "readmitted": verdict.readmitted,
        "unattributed": receipt.unattributed or 0,
        "as_typed": receipt.as_typed,
        "lacking": verdict.lacking,
        "certified": receipt.guarantee.certified,
    }


def _read_keys(path: Path) -> PublicKeys:
    try:
        return msgspec.json.decode(path.read_text("utf-8-sig"), type=PublicKeys)
    except OSError as error:
        raise UnlearndError(f"cannot read {path}: {error.strerror}") from None
    except (msgspec.DecodeError, UnicodeError):
        raise UnlearndError(f"{path} is not the output of `unlearnd secrets public`") from None
