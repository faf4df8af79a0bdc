"""Writes the JSON Schemas: `python -m unlearnd.cli.json_schema docs/schemas`."""

import json
import sys
from pathlib import Path

from unlearnd.client.json_schemas import json_schemas

if __name__ == "__main__":
    for file, content in json_schemas().items():
        Path(sys.argv[1], file).write_text(json.dumps(content, indent=2) + "\n")
