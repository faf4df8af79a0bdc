"""Ports and waiting, for tests that start processes."""

import random
import signal
import socket
import time
from contextlib import contextmanager

# Below the ports that any system gives to outgoing connections, which start at 32768.
PORTS = range(10_000, 32_768)
_reserved = []


def free_port():
    """A port that stays free for this process's servers, even while one of them is down.

    A UDP socket on the same number tells other test processes that it is taken.
    """
    while True:
        address = ("127.0.0.1", random.SystemRandom().choice(PORTS))
        reservation = socket.socket(type=socket.SOCK_DGRAM)
        try:
            reservation.bind(address)
            with socket.socket() as probe:
                probe.bind(address)
        except OSError:
            reservation.close()
        else:
            _reserved.append(reservation)
            return address[1]


def listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def frozen(process):
    """Its ports still take connections, but nothing answers."""
    process.send_signal(signal.SIGSTOP)
    try:
        yield
    finally:
        process.send_signal(signal.SIGCONT)


def eventually(condition, timeout=60, interval=0.05):
    """Poll until `condition()` is truthy, and return that value."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"still false after {timeout} s")
        time.sleep(interval)
    return value
