"""`unlearnd topics`"""

import shlex
from dataclasses import asdict
from pathlib import Path

import click

from unlearnd.cli.options import config_option
from unlearnd.client.config_file import load_config
from unlearnd.schemas.topics import Topics
from unlearnd.workers.kafka.settings import wanted_acls, wanted_settings

_NEXT_LINE = " \\\n  "


@click.command()
@config_option
@click.option(
    "--replication",
    type=click.IntRange(1),
    metavar="N",
    help="Replicas of each topic.  [default: kafka.replication, or 3]",
)
def topics(config_file: Path, replication: int | None) -> None:
    """Print the topics, settings and ACLs that workers need, as a script. Needs no broker."""
    config = load_config(config_file)
    kafka = config.kafka
    replication = replication or kafka.replication or 3
    click.echo(f'# For unlearnd with erase_within = "{config.erase_within}". Set BROKERS and')
    click.echo("# PRINCIPAL (such as User:unlearnd), and add --command-config where it is needed.")
    for role, name in asdict(Topics.under(kafka.prefix)).items():
        settings = wanted_settings(config, replication)[role]
        lines = [
            f'\nkafka-topics.sh --bootstrap-server "$BROKERS" --create --topic {name}',
            f"--partitions {kafka.partitions} --replication-factor {replication}",
            *(f"--config {key}={value}" for key, value in settings.items()),
        ]
        click.echo(_NEXT_LINE.join(lines))
    for kind, name, prefixed, operations in wanted_acls(config):
        lines = [
            '\nkafka-acls.sh --bootstrap-server "$BROKERS" --add --allow-principal "$PRINCIPAL"',
            f"--{kind} {shlex.quote(name)}" + " --resource-pattern-type prefixed" * prefixed,
            " ".join(f"--operation {operation}" for operation in operations),
        ]
        click.echo(_NEXT_LINE.join(lines))
    click.echo(
        "\n# Unless the principal may DescribeConfigs on the cluster, also ask for the brokers'\n"
        "# log.retention.check.interval.ms and log.cleaner.backoff.ms, and give them under\n"
        "# [kafka] as retention_check_interval and cleaner_backoff. If the topics do not show\n"
        "# their file.delete.delay.ms, give that as file_delete_delay."
    )
