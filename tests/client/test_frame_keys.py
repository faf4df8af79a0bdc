"""What pandas does to ids and subjects."""

from decimal import Decimal
from uuid import UUID

import numpy as np
import pandas as pd
import pytest

from unlearnd.client import UnlearndError, frame_rows

A_UUID = UUID("3f2b8c1e-7a44-4d09-9b6e-0c5d21aa90f7")


def subjects(column):
    return [row.subject for row in frame_rows(pd.DataFrame({"who": column}), subject="who")]


@pytest.mark.parametrize("dtype", ["float64", "float32", "Int64", "Float64", "object", "category"])
def test_whole_numbers_stay_whole_beside_a_missing_one(dtype):
    found = subjects(pd.Series([88, None], dtype=dtype))
    assert (found, type(found[0])) == ([88, None], int)


@pytest.mark.parametrize(
    ("cell", "key"),
    [(2**62 + 1, 2**62 + 1), (Decimal("12.00"), 12), (A_UUID, str(A_UUID)), (b"C42", "C42")],
)
def test_other_types_keep_every_digit(cell, key):
    assert subjects([cell]) == [key]


def test_sixteen_bytes_are_a_uuid():
    assert subjects([A_UUID.bytes]) == [str(A_UUID)]


def test_keys_may_be_in_the_index():
    frame = pd.DataFrame({"id": [1], "who": ["a"], "x": [0]}).set_index(["id", "who"])
    assert list(frame_rows(frame, "id", "who")) == [(1, {"x": 0}, "a")]


@pytest.mark.parametrize(
    ("column", "cause"),
    [(np.float32([2**24]), "may have lost digits"), ([np.inf], "infinite"), ([b"\xff"], "bytes")],
)
def test_a_doubt_that_the_service_could_not_see_raises(column, cause):
    with pytest.raises(UnlearndError, match=cause):
        subjects(column)


def test_a_misspelled_subject_column_raises():
    with pytest.raises(UnlearndError, match="no column or index level 'hwo'"):
        frame_rows(pd.DataFrame({"who": ["a"]}), subject="hwo")
