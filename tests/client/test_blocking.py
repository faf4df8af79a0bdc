"""The blocking client's thread, in programs that end in every way."""

import signal
import subprocess
import sys
import textwrap
from subprocess import PIPE

import pytest

from support.service import small_models, small_record
from unlearnd.client import Row

PRELUDE = """
import gc, os, signal, sys, threading, time
from unlearnd.client import connect
signal.signal(signal.SIGINT, signal.default_int_handler)  # a run in the background ignores it
url = sys.argv[1]
"""


@pytest.fixture
def start(deploy, either_broker):
    """Starts a Python program whose `url` names a service with a model "m"."""
    deployment = deploy(small_models("m"), either_broker)
    worker = deployment.start()
    with worker.client() as client:
        client.add_many("m", [Row(number, small_record(number)) for number in range(100)])
    url = deployment.kafka_url if either_broker else worker.url

    programs = []

    def start(code):
        command = [sys.executable, "-c", PRELUDE + textwrap.dedent(code), url]
        programs.append(subprocess.Popen(command, stdout=PIPE, stderr=PIPE, text=True))
        return programs[-1]

    yield start
    for program in programs:
        program.kill()


def test_programs_end_however_they_leave_their_clients(start):
    closed_twice = start("""
        with connect(url) as client:
            client.follow("m")
        client.close()
        print(threading.active_count())
    """)
    assert closed_twice.communicate(timeout=60) == ("1\n", "")

    never_closed = start("""
        client = connect(url)
        follower = connect(url).follow("m", every=0.05)
        gc.collect()
        version = client.publish("m").version
        while follower.model.version < version:
            time.sleep(0.05)
        if (child := os.fork()) == 0:  # as a web server's worker, which has no copy of the thread
            sys.exit()
        print("followed", os.waitpid(child, 0)[1])
    """)
    assert never_closed.communicate(timeout=60)[0] == "followed 0\n"
    assert never_closed.returncode == 0

    interrupted = start("""
        with connect(url) as client:
            try:
                print("waiting", flush=True)
                while True:
                    client.publish("m")
            except KeyboardInterrupt:
                print(client.latest("m").release.records)
    """)
    assert interrupted.stdout.readline() == "waiting\n"
    interrupted.send_signal(signal.SIGINT)
    assert interrupted.communicate(timeout=60) == ("100\n", "")
