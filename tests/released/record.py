"""Records what a release promises, in `surfaces/COMMIT.json`, for `test_surface.py` to hold.

Add what its docs newly name to `names.DOCUMENTED`, and run:

    uv run --directory tests python -m released.record COMMIT
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

from released import commands, formats, names, routes, running
from released.checkout import check_out, require_imported_from


def survey(checkout):
    promised = set(names.promised(checkout))
    python = names.survey(promised)
    assert promised <= python.keys(), f"documented, but not there: {promised - python.keys()}"
    answers, metrics = running.observe(checkout)
    assert all(metric["labels"] for metric in metrics.values()), "a metric has no sample"
    schemas = {f.stem: json.loads(f.read_text()) for f in checkout.glob("docs/schemas/*.json")}
    surface = {
        "python": python,
        "answers": {f: {} for call in answers for f in running.fields(answers[call], call)},
        "commands": commands.survey(),
        "routes": routes.survey(),
        "metrics": metrics,
        "config": formats.config(schemas["config"]),
        "events": formats.accepted(schemas["events"]),
        "outputs": formats.published(schemas["outputs"]),
    }
    require_imported_from(checkout)
    return surface


def one_name_to_a_line(surface):
    sections = []
    for section, entries in surface.items():
        lines = [f'    "{name}": {json.dumps(entries[name])}' for name in sorted(entries)]
        sections.append(f'  "{section}": {{\n' + ",\n".join(lines) + "\n  }")
    return "{\n" + ",\n".join(sections) + "\n}\n"


def main(commit, checkout=None):
    if checkout:
        record = Path(__file__).with_name("surfaces") / f"{commit}.json"
        record.write_text(one_name_to_a_line(survey(Path(checkout))))
        return
    # This process has imported today's code, so another one surveys the release's.
    with tempfile.TemporaryDirectory() as folder:
        again = [sys.executable, "-m", "released.record", commit, folder]
        subprocess.run(again, env=check_out(commit, Path(folder)), check=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
