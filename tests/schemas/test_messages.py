"""How messages and bodies split into events."""

import json

import pytest

from unlearnd.schemas.events import MAX_EVENT_BYTES, pack, split_body, split_message

EVENTS = [{"op": "publish", "model": "a"}, {"op": "publish", "model": "é\u2028"}]
LINES = [json.dumps(event, ensure_ascii=False) for event in EVENTS]


@pytest.mark.parametrize(
    "body",
    [
        json.dumps(EVENTS),
        json.dumps(EVENTS, indent=2),
        "\n".join(LINES),
        "\ufeff" + "\r\n\r\n".join(LINES) + "\r\n",
        "\ufeff" + json.dumps(EVENTS, indent=2),
        "\n".join(f"[{line}]" for line in LINES),
    ],
)
def test_arrays_and_lines_give_the_same_events(body):
    assert list(map(json.loads, split_body(body.encode()))) == EVENTS


@pytest.mark.parametrize("mark", ["", "\ufeff"])
def test_one_event_may_span_lines(mark):
    assert list(map(json.loads, split_body((mark + json.dumps(EVENTS[0], indent=1)).encode()))) == [
        EVENTS[0]
    ]


def test_a_broken_line_leaves_the_others_whole():
    assert len(split_body(f'{LINES[0]}\n{{"op":\n{LINES[1]}'.encode())) == 3


def test_a_broken_array_is_one_bad_message_and_never_half_applied():
    assert len(split_body(f"[\n{LINES[0]},\n{LINES[1]}\n".encode())) == 1


def test_nan_in_an_array_spoils_only_its_own_event():
    first, second = split_message(b'[{"x": NaN}, {"x": 1}]')
    assert (b"NaN" in first, json.loads(second)) == (True, {"x": 1})


def test_packed_messages_fit_kafka_and_keep_the_order():
    events = [b'"%d%b"' % (i, b"x" * 100_000) for i in range(30)]
    messages = list(pack(events))
    assert max(map(len, messages)) <= MAX_EVENT_BYTES
    assert [event for message in messages for event in split_message(message)] == events


def test_no_mix_of_bad_events_spoils_a_good_one_in_a_message():
    good = b'{"op":"delete"}'
    bad = [
        b'{"x":NaN}',
        b'{"x":"\xe9"}',
        b'{"x":%b}' % (b"9" * 5000),
        b"[" * 990 + b"]" * 990,
        b"{",
    ]
    events = [event for message in pack([good, *bad, good]) for event in split_message(message)]
    assert (len(events), events[0], events[-1]) == (7, good, good)
    assert json.loads(split_message(b"[%b]" % b",".join([*bad[:2], good]))[2]) == json.loads(good)
