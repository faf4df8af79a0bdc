"""Runs `unlearnd` commands in the test's own process."""

import json

from click.testing import CliRunner

from unlearnd.cli.main import main


def unlearnd(*arguments, code=0, stdin=None):
    result = CliRunner().invoke(main, list(map(str, arguments)), stdin, catch_exceptions=False)
    assert result.exit_code == code, result.output
    return result


def lines(result):
    return [json.loads(line) for line in result.stdout.splitlines()]
