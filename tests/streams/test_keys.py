"""A row's id and subject, as a database and its connector spell them."""

import json
from base64 import b64encode
from uuid import UUID

import pytest

from support.debezium.messages import decimal, feed_model, row, with_schema
from support.events import delete, forget

A_UUID = UUID("3f2b8c1e-7a44-4d09-9b6e-0c5d21aa90f7")
BYTES = {"type": "bytes"}


def in_base64(data):
    return b64encode(data).decode()


def owned_by(owner, schema):
    return {"id": 1}, with_schema(row(1, owner=owner), owner=schema) if schema else row(
        1, owner=owner
    )


@pytest.mark.parametrize(
    ("owner", "schema", "asked"),
    [
        (in_base64(A_UUID.bytes), BYTES, str(A_UUID)),
        (in_base64(b"C42\0\0\0"), BYTES, "C42"),
        (str(A_UUID).upper(), None, str(A_UUID)),
        ("C42       ", None, "C42"),
        (88.0, None, "88"),
        (in_base64(bytes(32)), None, in_base64(bytes(32))),
        ("88.00", None, "88"),
        (in_base64((8800).to_bytes(2)), decimal(2), "88"),
    ],
)
def test_a_subject_is_found_by_its_usual_spelling(feed, owner, schema, asked):
    feed.send(owned_by(owner, schema))
    assert len(feed) == 1
    feed.service.send(forget(asked))
    assert len(feed) == 0


@pytest.mark.parametrize(
    ("owner", "schema", "fix"),
    [
        (in_base64(A_UUID.bytes), None, "schemas.enable=true"),
        (in_base64(b"\xff\x01"), BYTES, "binary.handling.mode=hex"),
        (in_base64(A_UUID.bytes_le), BYTES, "reordered"),
        (2.0**53, None, "may have lost digits"),
        (2.0**24, {"type": "float"}, "may have lost digits"),
    ],
)
def test_a_subject_in_doubt_is_rejected_with_the_fix(feed, owner, schema, fix):
    feed.send(owned_by(owner, schema))
    assert len(feed) == 0
    assert fix in feed.rejections[0].reason


def test_a_binary_id_is_deleted_by_the_feed_and_by_its_usual_spelling(feed):
    key = with_schema({"id": in_base64(A_UUID.bytes)}, id=BYTES)
    feed.send((key, row(1)))
    translation = feed.send((key, None))
    assert (len(feed), feed.receipts[-1].removed) == (0, 1)
    assert json.loads(translation.events[0])["former_id"] == in_base64(A_UUID.bytes)
    feed.send((key, row(1)))
    feed.service.send(delete(str(A_UUID)))
    assert len(feed) == 0


def test_padding_inside_a_key_of_several_columns_goes(follow):
    feed = follow(feed_model().replace('id = "id"\n', ""))
    feed.send(({"id": 7, "region": "eu   "}, row(7)))
    assert len(feed) == 1
    feed.service.send(delete('["7","eu"]'))
    assert len(feed) == 0
