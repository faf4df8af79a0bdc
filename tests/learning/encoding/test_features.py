import math
import random
from datetime import date
from fractions import Fraction

import numpy as np
import pytest
from scipy import sparse

from unlearnd.learning.encoding.encoder import Encoder
from unlearnd.schemas.errors import RecordError
from unlearnd.schemas.features import Feature, Label

FEATURES = [
    Feature(name="range", range=(-100, 1)),
    Feature(name="log", range=(-5, 1e6), scale="log"),
    Feature(name="knots", knots=(0, 1, 10)),
    Feature(name="dates", dates=(date(2020, 1, 1), date(2021, 1, 1))),
    Feature(name="categories", categories=("a", "b")),
    Feature(name="text", text=16),
    Feature(name="vector", vector=3),
]
LABEL = Label(column="y", classes=("no", "yes"))
ENCODER = Encoder(FEATURES, LABEL)
VALUES = [
    *(None, True, False, 0, -0.0, 1, 0.3, -1e308, 1.7e308, 5e-324, 10**400, math.nan, math.inf),
    *("", "a", "7", "two words", "\ud800", "\0", "2020-06-01", "0001-01-01T00:00+23:59", "9999-99"),
    *([], [1, 2, 3], [1.7e308] * 3, [5e-324, 0, 0], [1, None, 3], [1, "2", 3], [True, 0, 0]),
    *([[1], [2], [3]], [10**400, 0, 0], [math.nan, 0, 0], {}, {"a": 1}),
]


def block(feature, value):
    encoder = Encoder([feature], LABEL)
    return (encoder.transform([{feature.name: value}])[0, :-1] / encoder.scale).tolist()


def accepted(name):
    for value in VALUES:
        try:
            ENCODER.encode({"y": "no", name: value})
        except RecordError:
            continue
        yield value


def random_records(count):
    chance = random.Random(0)
    choices = {feature.name: list(accepted(feature.name)) for feature in FEATURES}
    return [
        {"y": "yes"} | {name: chance.choice(values) for name, values in choices.items()}
        for _ in range(count)
    ]


def test_each_kind_accepts_its_own_json_type_and_refuses_all_else():
    numbers = [None, 0, -0.0, 1, 0.3, -1e308, 1.7e308, 5e-324]
    strings = [None, *(value for value in VALUES if isinstance(value, str))]
    assert {feature.name: list(accepted(feature.name)) for feature in FEATURES} == {
        "range": numbers,
        "log": numbers,
        "knots": numbers,
        "dates": [None, "2020-06-01", "0001-01-01T00:00+23:59"],
        "categories": strings,
        "text": strings,
        "vector": [None, [1, 2, 3], [1.7e308] * 3, [5e-324, 0, 0]],
    }


@pytest.mark.parametrize("record", [None, 3, "text", [1]])
def test_a_record_must_be_an_object(record):
    with pytest.raises(RecordError, match="must be an object"):
        ENCODER.encode(record)


@pytest.mark.parametrize("name", ["range", "dates", "categories", "text", "vector", "y"])
def test_an_error_names_the_field_and_never_the_value(name):
    value = "s3cret" if name in ("range", "dates", "y") else ["s3cret"] * 3
    with pytest.raises(RecordError, match=name) as caught:
        ENCODER.encode({"y": "no", name: value})
    assert "s3cret" not in str(caught.value)
    assert caught.value.code == ("unknown_label" if name == "y" else "bad_value")


@pytest.mark.parametrize("label", [None, 2, "1", True, [1], math.nan])
def test_a_label_must_be_one_of_the_classes_in_type_too(label):
    encoder = Encoder(FEATURES, Label(column="y", classes=(0, 1)))
    assert encoder.stack([encoder.encode({"y": 1.0})])[1].tolist() == [1]
    with pytest.raises(RecordError) as caught:
        encoder.encode({"y": label})
    assert caught.value.code == "unknown_label"


def test_no_row_is_longer_than_one_in_exact_arithmetic():
    full = {"range": 1, "log": 1e9, "knots": 1, "dates": "2030-01-01", "categories": "a"}
    X = ENCODER.transform([full | {"text": "a b c", "vector": [1, 1, 1]}, *random_records(300)])
    squares = [sum(Fraction(entry) ** 2 for entry in row) for row in X]
    assert 0.999999 < max(squares) <= 1
    for part in ENCODER.blocks:
        assert np.linalg.norm(X[:, part.slice], axis=1).max() == pytest.approx(part.scale)


def test_a_row_does_not_depend_on_its_batch():
    examples = [ENCODER.encode(record) for record in random_records(50)]
    alone = np.vstack([ENCODER.stack([example])[0] for example in examples])
    assert alone.tobytes() == ENCODER.stack(examples)[0].tobytes()


def test_wide_text_is_sparse_and_a_wide_vector_is_dense():
    encoder = Encoder([Feature(name="t", text=50_000)], LABEL)
    X, y = encoder.stack([encoder.encode({"t": text, "y": "yes"}) for text in ("b a b", None)])
    assert isinstance(X, sparse.csr_array)
    assert X.has_canonical_format
    assert (X.shape, np.diff(X.indptr).tolist(), y.tolist()) == ((2, 50_001), [3, 1], [1, 1])
    assert encoder.stack([])[0].shape == (0, 50_001)
    assert not Encoder([Feature(name="v", vector=4096)], LABEL).sparse


def test_an_unseen_category_has_its_own_slot_and_is_counted():
    """https://github.com/scikit-learn/scikit-learn/issues/34822"""
    feature = Feature(name="job", categories=("a", "b"))
    assert [block(feature, value) for value in ("b", "new", None)] == [
        [0, 1, 0],
        [0, 0, 1],
        [0, 0, 0],
    ]
    encoder = Encoder([feature], LABEL)
    X = encoder.transform({"job": value} for value in ("a", "new", "newer", None))
    assert encoder.count_unlisted(X) == {"job": 2}


@pytest.mark.parametrize(("low", "high"), [(0, 100), (-100, 1)])
def test_an_asymmetric_range_is_bounded_at_both_ends(low, high):
    """https://github.com/IBM/differential-privacy-library/issues/104"""
    values = [low - 1000, low, (low + high) / 2, high, high + 1000]
    feature = Feature(name="x", range=(low, high))
    assert [block(feature, value)[0] for value in values] == [-1, -1, 0, 1, 1]
    encoder = Encoder([feature], Label(column="y", range=(low, high)))
    _, y = encoder.stack([encoder.encode({"y": value}) for value in values])
    assert y.tolist() == [-1, -1, 0, 1, 1]
    assert encoder.decode(y).tolist() == [low, *values[1:4], high]


def test_knots_interpolate_as_numpy_does():
    knots, heights = (-3, 0, 0.5, 10), np.array([2.0, -1.0, 4.0, 0.5])
    for value in np.linspace(-5, 12, 35):
        weights = block(Feature(name="x", knots=knots), value)
        assert weights @ heights == pytest.approx(np.interp(value, knots, heights))


BY_COLUMN = [
    *FEATURES[:5],
    Feature(name="mixed", categories=("Café", 1, 2.5, False)),
    Feature(name="narrow", range=(1e17, 1e17 + 16), scale="log"),  # its ends have one logarithm
]
CROSSES = [("knots", "categories"), ("mixed", "knots"), ("range", "log"), ("dates", "mixed")]


def by_column(encoder, records):
    names = [*(feature.name for feature in encoder.features), "y"]
    return encoder.encode_columns({name: [r.get(name) for r in records] for name in names})


def one_by_one(encoder, records):
    try:
        return [encoder.encode(record) for record in records]
    except RecordError:
        return None


@pytest.mark.parametrize("label", [LABEL, Label(column="y", range=(0, 1))])
def test_a_batch_is_encoded_to_the_same_bits_as_its_records(label):
    encoder, chance = Encoder(BY_COLUMN, label, CROSSES), random.Random(0)
    labels = label.classes or (-1, 0.3, 1)
    numbers = [chance.uniform(-1, 1) * 10 ** chance.randrange(-3, 8) for _ in range(300)]
    values = [*VALUES, *numbers, 10, 2.5, 1e17, 2**53 + 1, "b", "Cafe\u0301", "Café"] * 2
    good = {
        f.name: [v for v in values if one_by_one(encoder, [{"y": labels[0], f.name: v}])]
        for f in BY_COLUMN
    }
    records = [
        {name: chance.choice(cells) for name, cells in good.items() if chance.random() < 0.9}
        | {"y": chance.choice(labels)}
        for _ in range(3000)
    ]
    assert by_column(encoder, records) == [encoder.encode(record) for record in records]
    for name in [*good, "y"]:
        for value in VALUES:
            batch = [*records[:200], records[200] | {name: value}]
            assert by_column(encoder, batch) == one_by_one(encoder, batch)


def test_text_and_vectors_are_left_to_be_encoded_one_by_one():
    assert by_column(ENCODER, random_records(200)) is None
