"""The command's options, and the throwaway service that it runs."""

import tempfile
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

import click
from rich.console import Console
from rich.text import Text

from unlearnd.cli.demo.report import report
from unlearnd.cli.demo.samples import Sample, customers, from_file
from unlearnd.cli.demo.tour import ERASE_WITHIN, tour
from unlearnd.cli.demo.traffic import flow, load
from unlearnd.cli.files import TABLE, file_options
from unlearnd.cli.running import run_until_stopped, start_logging
from unlearnd.cli.terminal import say
from unlearnd.client import AsyncClient, Rejected
from unlearnd.client.files import ReadOptions
from unlearnd.schemas.config import Config
from unlearnd.schemas.errors import UnlearndError
from unlearnd.workers.embedded import embedded_service
from unlearnd.workers.server import serving
from unlearnd.workers.service import Service


@click.command()
@click.argument("file", type=TABLE, required=False)
@click.option("--label", metavar="COLUMN", help="What to predict in FILE.")
@click.option("--serve", is_flag=True, help="Keep events flowing behind the dashboard.")
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    metavar="PORT",
    default=8350,
    show_default=True,
    help="The dashboard's, with --serve.",
)
@click.option(
    "--url",
    metavar="URL",
    help="Keep events flowing into a running service that has the model of deploy/unlearnd.toml.",
)
@file_options
def demo(
    file: Path | None,
    label: str | None,
    serve: bool,
    port: int,
    url: str | None,
    options: ReadOptions,
) -> None:
    """Load generated customers, or the rows of FILE, delete some, and compare with retraining.

    The service runs in a temporary directory, and nothing is left behind.
    """
    if bool(file) != bool(label):
        raise click.UsageError("FILE and --label go together: unlearnd demo FILE --label COLUMN")
    if url and (file or serve):
        raise click.UsageError("--url sends generated customers; it takes no FILE and no --serve")
    start_logging("warning", as_json=False)
    sample = from_file(file, label, options) if file and label else customers()
    if url:
        run_until_stopped(_feed(sample, url))
    elif serve:
        run_until_stopped(_serve(sample, port))
    elif run_until_stopped(_show(sample)):
        say("Next:  unlearnd demo --serve               the live dashboard")
        if file:
            say("       unlearnd init FILE --label COLUMN   a config for a service of your own")
        else:
            say("       unlearnd demo FILE --label COLUMN   the same on your own data")
    else:
        raise SystemExit(1)


async def _show(sample: Sample) -> bool:
    """Print the report, and say whether the promises held."""
    async with _throwaway(sample, 0, ERASE_WITHIN) as (service, client):
        hosted = service.agents.models[sample.model]
        with Console(stderr=True).status("") as spinner:
            found = await tour(sample, client, hosted, lambda text: spinner.update(Text(text)))
    console = Console(highlight=False)
    console.print(report(sample, found), width=min(console.width, 88))
    return found.distance <= found.tolerance and found.verdict.state == "erased"


async def _serve(sample: Sample, port: int) -> None:
    async with _throwaway(sample, port, "60s") as (_, client):
        say(f"The dashboard is at {client.url}")
        await _load_and_flow(sample, client)


async def _feed(sample: Sample, url: str) -> None:
    async with AsyncClient(url, timeout=120) as client:
        try:
            await load(client, sample.model, sample.rows[:1])  # one rejection, not thousands
        except Rejected as error:
            raise UnlearndError(
                f"the service needs the model {sample.model!r} of deploy/unlearnd.toml ({error})"
            ) from None
        await _load_and_flow(sample, client)


async def _load_and_flow(sample: Sample, client: AsyncClient) -> None:
    say(f"Loading {len(sample.rows):,} {sample.description} into {sample.model!r}.")
    await load(client, sample.model, sample.rows)
    say("Records now come and go. Ctrl-C stops it.")
    await flow(sample, client)


@asynccontextmanager
async def _throwaway(
    sample: Sample, port: int, erase_within: str
) -> AsyncIterator[tuple[Service, AsyncClient]]:
    config = Config(models={sample.model: sample.config}, erase_within=erase_within)
    with tempfile.TemporaryDirectory(prefix="unlearnd-demo-") as data:
        start = embedded_service(config, Path(data))
        async with (
            serving(start, "127.0.0.1", port, None) as (service, url),
            AsyncClient(url) as client,
        ):
            yield service, client
