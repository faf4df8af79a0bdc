"""The `unlearnd` command: finds a subcommand, and turns expected failures into one line."""

import atexit
import gc
import os
from importlib import import_module
from typing import Any

import click

from unlearnd.cli.terminal import spell_out_what_cannot_be_printed
from unlearnd.schemas.errors import UnlearndError

# Section -> command -> (module, summary). A module loads only when its command runs, so that
# `--help` does not wait for numpy and Faust.
COMMANDS = {
    "Get started": {
        "demo": ("demo", "Load, delete and compare with retraining, with no set-up."),
        "init": ("init", "Propose a config for a file."),
        "serve": ("serve", "Run the service, embedded or as a Kafka worker."),
    },
    "Change the data": {
        "add": ("add", "Send a file's rows to a model."),
        "sync": ("sync", "Make a model's records equal a file's."),
        "delete": ("requests", "Delete records by id, and print their receipts."),
        "forget": ("requests", "Delete all of a person's records, from every model."),
        "publish": ("requests", "Ask for a release now."),
        "drop": ("requests", "Erase a whole model."),
    },
    "Use the models": {
        "model": ("query", "Print the latest release."),
        "predict": ("predict", "Add a prediction column to a file's rows."),
        "score": ("score", "Add predictions to the records of a Kafka topic."),
        "evaluate": ("evaluate", "Score a model on a file of labelled rows."),
        "explain": ("explain", "Show what each feature does, and each row's reasons."),
        "status": ("query", "Show the state of every model."),
    },
    "Prove it": {
        "holds": ("holds", "Count a person's records in each model."),
        "receipts": ("receipts", "Find receipts and their erasure statements."),
        "verify": ("verify", "Check a receipt: unlearned, erased or overdue."),
        "report": ("report", "Write a record of requests, for a person or an authority."),
        "audit": ("audit", "Test the guarantee on your own data."),
    },
    "Operate": {
        "secrets": ("secrets", "Make the secrets file, or rotate its signing key."),
        "tokens": ("tokens", "Make, list and revoke named tokens."),
        "topics": ("topics", "Print the Kafka topics and ACLs to ask for."),
        "backup": ("backup", "Copy the embedded service's journal while it runs."),
        "reapply": ("receipts", "Repeat deletions after a restore from backup."),
        "replay": ("replay", "Run a log of events in memory."),
        "sanitize": ("sanitize", "Make differentially private synthetic data."),
    },
}
_MODULES = {name: module for group in COMMANDS.values() for name, (module, _) in group.items()}


class _Commands(click.Group):
    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        """The process starts here."""
        # Imports and batches make many objects that are no garbage. By default the collector would
        # search them again and again, and once more at the exit.
        gc.set_threshold(50_000)
        atexit.register(gc.freeze)
        return super().__call__(*args, **kwargs)

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_MODULES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _MODULES:
            return None
        # Before numpy loads. On a busy machine, BLAS threads that wait for each other make a solve
        # ten times slower, and models already run side by side.
        os.environ.setdefault("OMP_NUM_THREADS", "1")
        module = import_module(f"unlearnd.cli.{_MODULES[cmd_name]}")
        command: click.Command = getattr(module, cmd_name)
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, group in COMMANDS.items():
            with formatter.section(title):
                formatter.write_dl([(f"{name:8}", text) for name, (_, text) in group.items()])

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except UnlearndError as error:
            raise click.ClickException(str(error)) from None


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="unlearnd")
def main() -> None:
    """Keep models current as records come and go, and prove that the deleted are gone."""
    spell_out_what_cannot_be_printed()
