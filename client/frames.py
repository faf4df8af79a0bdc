"""pandas frames as records. pandas is optional: it is used only once the caller has loaded it."""

import sys
from collections.abc import Iterator
from datetime import date
from decimal import Decimal
from typing import Any

import numpy as np


def is_frame(value: object) -> bool:
    pandas = sys.modules.get("pandas")
    return pandas is not None and isinstance(value, pandas.DataFrame)


def frame_records(frame: Any) -> Iterator[dict[str, Any]]:
    """Each row as a JSON record. NaN, NaT and NA are missing values, and so are left out."""
    names = [str(name) for name in frame.columns]
    rows = frame.itertuples(index=False, name=None)
    for row, present in zip(rows, frame.notna().to_numpy(), strict=True):
        cells = zip(names, row, present, strict=True)
        yield {name: _json(cell) for name, cell, held in cells if held}


def _json(cell: Any) -> Any:
    if isinstance(cell, np.generic | np.ndarray):
        cell = cell.tolist()
    if isinstance(cell, date):
        return cell.isoformat()
    return float(cell) if isinstance(cell, Decimal) else cell
