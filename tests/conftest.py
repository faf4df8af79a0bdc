import itertools
from contextlib import ExitStack

import pytest

from support.broker import Broker
from support.needs import program


@pytest.fixture(scope="session")
def broker(tmp_path_factory):
    """One real Kafka broker for the whole run."""
    program("java")
    program("mvn")
    with Broker(tmp_path_factory.mktemp("kafka")) as running:
        yield running


@pytest.fixture(params=["embedded", "kafka"])
def either_broker(request):
    """Runs a test in both modes: None, and then the broker."""
    return request.getfixturevalue("broker") if request.param == "kafka" else None


@pytest.fixture
def deploy(tmp_path):
    """Makes a `Deployment`, and ends its workers after the test."""
    from support.service import Deployment

    homes = (tmp_path / f"deployment-{number}" for number in itertools.count())
    with ExitStack() as stack:
        yield lambda *args, **kwargs: stack.enter_context(Deployment(next(homes), *args, **kwargs))
