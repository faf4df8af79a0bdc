"""Commands that send a request and wait for its outcome."""

from collections import Counter

import click

from unlearnd.cli.options import print_signed, service
from unlearnd.client import Client, NoModel
from unlearnd.schemas.outputs import Withdrawal

_request = click.option("--request", help="Your name for it, such as a ticket.  [default: random]")


@click.command()
@click.argument("model")
@click.argument("ids", metavar="ID...", nargs=-1, required=True)
@_request
@service
def delete(client: Client, model: str, ids: tuple[str, ...], request: str | None) -> None:
    """Delete records by id, and print their receipts as JSON lines."""
    receipts = client.delete_many(model, ids, request=request)
    print_signed(receipts)
    if unknown := sum(not receipt.removed for receipt in receipts):
        click.echo(f"Note: {model} did not hold {unknown} of the {len(ids)} ids.", err=True)


@click.command()
@click.argument("subjects", metavar="SUBJECT...", nargs=-1, required=True)
@click.option("--model", help="Only this model.  [default: every model]")
@_request
@service
def forget(
    client: Client, subjects: tuple[str, ...], model: str | None, request: str | None
) -> None:
    """Delete all of each subject's records, and print the receipts as JSON lines.

    Exits with 1 if nothing was found for a subject while some records have no subject.
    """
    receipts = client.forget_many(subjects, model=model, request=request)
    print_signed(receipts)
    unattributed = {r.model: r.unattributed for r in receipts if r.unattributed}
    for name, count in unattributed.items():
        click.echo(
            f"Warning: {count:,} records of {name} have no subject, so `forget` cannot tell whose "
            "they are; delete those by id.",
            err=True,
        )
    removed: Counter[str | None] = Counter()
    for receipt in receipts:
        removed[receipt.target] += receipt.removed
    if unknown := sum(not count for count in removed.values()):
        click.echo(f"Note: no records were held for {unknown} of the subjects.", err=True)
        if unattributed:
            raise SystemExit(1)


@click.command()
@click.argument("model")
@service
def publish(client: Client, model: str) -> None:
    """Ask for a release now, and wait for it. A private model pays for it from its budget."""
    version = client.publish(model)
    if isinstance(version, Withdrawal):
        raise NoModel(f"version {version.version} of {model} is a withdrawal ({version.reason})")
    privacy = version.guarantee.privacy
    budget = f", release {version.spent} of {privacy.releases} in its budget" if privacy else ""
    click.echo(f"Published version {version.version} of {model}{budget}.")


@click.command()
@click.argument("model")
@_request
@service
def drop(client: Client, model: str, request: str | None) -> None:
    """Erase all of a model's records and withdraw it. Receipts and suppressions stay."""
    print_signed([client.drop(model, request=request)])
