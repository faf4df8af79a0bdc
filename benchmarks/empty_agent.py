"""A peer for `service.py`: a Faust agent that only counts. Prints its messages a second."""

import os
import sys
import time

import faust

broker, topic, count = sys.argv[1:]
app = faust.App(
    "empty",
    broker=f"kafka://{broker}",
    value_serializer="raw",
    stream_buffer_maxsize=2 * int(count),  # a full buffer would pause it for a second
    web_enabled=False,
    topic_allow_declare=False,
    topic_disable_leader=True,
)


@app.agent(app.topic(topic))
async def count_messages(stream):
    async for seen, _ in stream.enumerate(1):
        if seen == 1:
            started = time.perf_counter()
        if seen == int(count):
            print("\n", seen / (time.perf_counter() - started), file=sys.__stdout__, flush=True)
            os._exit(0)


faust.Worker(app, quiet=True, loglevel="error", redirect_stdouts=False).execute_from_commandline()
