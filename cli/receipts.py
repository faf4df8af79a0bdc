"""Commands that find, check and repeat receipts."""

import json
import time
from pathlib import Path
from typing import BinaryIO

import click
import msgspec

from unlearnd.cli.options import FILE, print_signed, service
from unlearnd.client import Client, connect
from unlearnd.client.proof import Verdict, authenticate, judge, repeat_events
from unlearnd.schemas.errors import UnlearndError
from unlearnd.schemas.events import new_request, split_body
from unlearnd.schemas.outputs import Receipt, Statement, as_published
from unlearnd.schemas.signing import PublicKeys


@click.command()
@click.option("--request", help="The name of the request.")
@click.option("--subject", help="The subject of a `forget`.")
@click.option("--id", help="The id of a `delete`.")
@click.option("--model", help="Only this model's.")
@click.option("--since", metavar="TIME", help="Received at or after this ISO 8601 time (UTC).")
@service
def receipts(client: Client, **conditions: str | None) -> None:
    """Print receipts as JSON lines, oldest first, and then their erasure statements."""
    found = client.receipts(**conditions)
    print_signed(found)
    if not found:
        click.echo("No receipts found.", err=True)


@click.command()
@click.argument("file", metavar="RECEIPT", type=click.File("rb"))
@click.option("--key", type=FILE, help="Public keys, from /v1/keys or `secrets public`.")
@click.option("--url", metavar="URL", help="The service to ask for keys and statements.")
def verify(file: BinaryIO, key: Path | None, url: str | None) -> None:
    """Check a file of receipts ("-" for stdin): is each unlearned, erased or overdue?

    With --key and no --url it works offline, on the statements in the file. Exits with 1 for a
    forged receipt, and with 3 for an overdue one.
    """
    documents = split_body(file.read())
    if key and not url:
        signed = authenticate(documents, _read_keys(key))
    else:
        with connect(url) as client:
            keys = _read_keys(key) if key else client.keys()
            signed = authenticate(documents, keys)
            signed += authenticate(map(as_published, _statements(client, signed)), keys)
    if not (verdicts := judge(signed, time.time())):
        raise UnlearndError(f"{file.name} holds no receipt")
    for verdict in verdicts:
        click.echo(explain(verdict))
    if any(verdict.state == "overdue" for verdict in verdicts):
        raise SystemExit(3)


@click.command()
@click.argument("file", metavar="RECEIPTS", type=click.File("rb"))
@service
def reapply(client: Client, file: BinaryIO) -> None:
    """After a restore from backup, repeat the deletions that a file of receipts records.

    Run it before producers and consumers come back. It prints the new receipts.
    """
    signed = authenticate(split_body(file.read()), client.keys())
    asked = [document for document in signed if isinstance(document, Receipt)]
    models = {entry.name for entry in client.status().models}
    repeated = client.erase(repeat_events(asked, models, f"reapply-{new_request()}"))
    print_signed(repeated)
    removed = sum(receipt.removed for receipt in repeated)
    done = sum(receipt.model in models for receipt in asked)
    click.echo(f"Repeated {done:,} receipts, and removed {removed:,} records.", err=True)
    if unknown := sorted({receipt.model for receipt in asked} - models):
        raise UnlearndError(
            f"{len(asked) - done:,} receipts were NOT repeated, since the config has no "
            f"{', '.join(unknown)}. If the backup holds records of theirs, add the sections and "
            "run this again"
        )


def explain(verdict: Verdict) -> str:
    receipt, statement = verdict.receipt, verdict.statement
    records = f"{receipt.removed:,} record{'' if receipt.removed == 1 else 's'}"
    lines = [
        f"{verdict.state.upper()}: request {json.dumps(receipt.request)}, signature valid",
        f"  {receipt.op} removed {records} from {receipt.model} at {receipt.received_at};",
        f"  version {receipt.version} and all later ones are free of what it names.",
    ]
    if statement:
        late = ", after its deadline" if statement.erased_at > receipt.erase_by else ""
        lines.append(f"  Erased at {statement.erased_at}{late} from {', '.join(statement.stores)}.")
    else:
        tense = "was" if verdict.state == "overdue" else "is"
        lines.append(f"  No erasure statement yet; it {tense} due by {receipt.erase_by}.")
    if not receipt.guarantee.certified:
        lines.append("  NOT CERTIFIED: the model's noise came from a seed.")
    return "\n".join(lines)


def _read_keys(path: Path) -> PublicKeys:
    try:
        return msgspec.json.decode(path.read_text("utf-8-sig"), type=PublicKeys)
    except OSError as error:
        raise UnlearndError(f"cannot read {path}: {error.strerror}") from None
    except (msgspec.DecodeError, UnicodeError):
        raise UnlearndError(f"{path} is not the output of `unlearnd secrets public`") from None


def _statements(client: Client, signed: list[Receipt | Statement]) -> list[Statement]:
    requests = {document.request for document in signed if isinstance(document, Receipt)}
    found = (document for request in requests for document in client.receipts(request=request))
    return [document for document in found if isinstance(document, Statement)]
