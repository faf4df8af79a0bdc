import socket
import subprocess
import sys
from pathlib import Path

from support.processes import free_port


def test_a_free_port_is_one_that_no_outgoing_connection_and_no_other_test_can_take():
    ports = [free_port() for _ in range(200)]
    assert len(set(ports)) == len(ports)
    assert max(ports) < 32_768
    with socket.create_server(("127.0.0.1", ports[0])):
        pass
    other = f"from support import processes as p; p.PORTS = {[*ports[1:], 0]}; print(p.free_port())"
    taken = subprocess.check_output([sys.executable, "-c", other], cwd=Path(__file__).parent)
    assert int(taken) == 0
