"""`unlearnd audit`: tests the guarantee on the user's own data."""

import heapq
import random
import textwrap
import time
from collections.abc import Iterable
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any

import click
import msgspec

from unlearnd.cli.audit.findings import Context, findings
from unlearnd.cli.audit.report import render
from unlearnd.cli.audit.trees import tree_findings
from unlearnd.cli.audit.verdict import linear_verdict, tree_verdict
from unlearnd.cli.files import TABLE, file_options, reading
from unlearnd.cli.options import FILE, FOLDER
from unlearnd.cli.terminal import count, say
from unlearnd.client.config_file import load_config
from unlearnd.client.files import ReadOptions, needed_columns, read_rows
from unlearnd.client.propose import propose
from unlearnd.learning.audit.exactness import Exactness, check_exactness
from unlearnd.learning.audit.run import Audit, require_auditable, run_audit, set_up_audit
from unlearnd.learning.boosting.config import BoostingConfig
from unlearnd.schemas.config import ModelConfig
from unlearnd.schemas.errors import ConfigError, StorageError

FORMAT = 1
_COLOURS = {"pass": "green", "fail": "red", "warn": "yellow"}


@click.command()
@click.argument("file", type=TABLE)
@click.option("--label", metavar="COLUMN", help="What to predict, with the config `init` proposes.")
@click.option(
    "--config", type=FILE, help="Audit a model of this config. [unlearnd.toml, without --label]"
)
@click.option("--model", metavar="NAME", help="Which one, if the config has several.")
@click.option(
    "-o",
    "--output",
    type=FOLDER,
    default="audit",
    metavar="DIR",
    help="Where to write report.html and report.json. [audit]",
)
@click.option(
    "--rows",
    type=click.IntRange(min=20),
    default=50_000,
    metavar="N",
    help="Audit a random sample if there are more. [50000]",
)
@click.option(
    "--seconds",
    type=click.FloatRange(min=0),
    default=10,
    metavar="S",
    help="Stop repeating an experiment after this long. [10]",
)
@click.option(
    "--seed", type=click.IntRange(min=0), metavar="N", help="Use repeatable noise, not the real."
)
@file_options
def audit(
    file: Path,
    label: str | None,
    config: Path | None,
    model: str | None,
    output: Path,
    rows: int,
    seconds: float,
    seed: int | None,
    options: ReadOptions,
) -> None:
    """Test the guarantee on FILE, in memory. Exits with 1 if the guarantee fails."""
    if label and (config or model):
        raise click.UsageError("give --label or a config, not both: a config names its own label")
    if label:
        with reading(file, options, [label]) as table:
            proposal = propose(table, label)
        name, settings = proposal.name, proposal.config
        records = _sample((row.record for row in proposal.rows), rows, seed)
        for note in proposal.notes:
            say(note)
    else:
        name, chosen = _choose_model(config, model)
        settings = chosen if isinstance(chosen, BoostingConfig) else require_auditable(chosen)
        with reading(file, options, needed_columns(settings)) as table:
            records = _sample((row.record for row in read_rows(table, settings)), rows, seed)
    _write(output, {})  # fail now, not after the experiments

    say(f"Auditing {name!r} on {count(len(records), 'record')}.")
    results: Audit | Exactness
    if isinstance(settings, BoostingConfig):
        results = check_exactness(settings, records, time.perf_counter, seconds, seed)
        verdict, found = tree_verdict(results.passed), tree_findings(results)
    else:
        if settings.parts > 1:
            say("It is audited as one whole model. A part has the same Δ, and more noise.")
        as_one = msgspec.structs.replace(settings, parts=1)
        setup = set_up_audit(as_one, records, time.perf_counter, seconds, seed)
        results = run_audit(setup, lambda step: say(f"  {step}..."))
        verdict, found = linear_verdict(settings, results.passed), findings(settings, results)
    context = Context(
        version=version("unlearnd"),
        finished_at=datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ"),
        file=table.name,
        rows_read=table.rows_read,
        model=name,
        config=settings,
        seed=seed,
    )
    document = {"format": FORMAT, "verdict": verdict._asdict()}
    document |= msgspec.to_builtins(context) | msgspec.to_builtins(results)
    pages = {
        "report.json": msgspec.json.format(msgspec.json.encode(document)) + b"\n",
        "report.html": render(context, results, verdict, found).encode(),
    }
    _write(output, pages)
    click.secho(f"{verdict.headline}.", fg=_COLOURS[verdict.status], bold=True)
    click.echo(textwrap.fill(verdict.explanation, 80) + "\n")
    for finding in found:
        status = click.style(f"{finding.status.upper():5}", _COLOURS.get(finding.status), bold=True)
        click.echo(f"{status} {finding.question}")
        click.echo(textwrap.indent(textwrap.fill(finding.answer, 74), " " * 6))
    say(f"Wrote {' and '.join(str(output / page) for page in pages)}.")
    if not results.passed:
        raise click.ClickException("the guarantee does not hold on this data")


def _choose_model(path: Path | None, name: str | None) -> tuple[str, ModelConfig]:
    default = Path("unlearnd.toml")
    if path is None and not default.exists():
        raise click.UsageError("give --label COLUMN, or --config FILE")
    models = load_config(path or default).models
    if name is None and len(models) == 1:
        [name] = models
    if name is None or name not in models:
        raise ConfigError(f"choose a model with --model; the config has {list(models) or 'none'}")
    return name, models[name]


def _sample(records: Iterable[dict[str, Any]], size: int, seed: int | None) -> list[dict[str, Any]]:
    """A uniform sample, in bounded memory."""
    chance = random.Random(seed)
    return heapq.nsmallest(size, records, key=lambda _: chance.random())


def _write(folder: Path, pages: dict[str, bytes]) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for name, page in pages.items():
            (folder / name).write_bytes(page)
    except OSError as error:
        raise StorageError(f"cannot write to {folder}: {error.strerror}") from None
