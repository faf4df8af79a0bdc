import json

import pytest

from support.events import delete, drop, forget
from unlearnd.engine.message import Message


@pytest.mark.parametrize("event", [delete(1), drop(), forget("s1"), forget("s1", model="m")])
def test_an_event_on_an_added_partition_queues_behind_those_on_its_models_own(service, event):
    service.shard.apply(
        [Message([json.dumps(event).encode()], service.now, 0, partition=1)], service.now
    )
    assert len(service.shard.models["m"].dataset) == 20
    [forward] = service.shard.take_commit().forwards
    assert (forward.partition, forward.received_at) == (0, service.now)
    events = [json.dumps(passed).encode() for passed in json.loads(forward.message)]
    service.shard.apply([Message(events, service.now, fanned_out=True)], service.now)
    assert len(service.shard.models["m"].dataset) < 20
    assert not service.shard.take_commit().forwards
