import itertools
from contextlib import ExitStack

import pytest

from support.broker import QUICK, Broker
from support.needs import java


def pytest_collection_modifyitems(items):
    """The longest files go first, so that the processes of a parallel run end together."""
    items.sort(key=lambda item: "tests/workers/" not in item.nodeid)


@pytest.fixture(scope="session")
def broker(tmp_path_factory):
    """A real Kafka broker with the settings of Kafka's own sample config, for the whole run."""
    java()
    with Broker(tmp_path_factory.mktemp("kafka")) as running:
        yield running


@pytest.fixture(scope="session")
def quick_broker(tmp_path_factory):
    """For tests that wait for an erasure, which takes minutes by default, or that need ACLs."""
    java()
    with Broker(tmp_path_factory.mktemp("kafka"), settings=QUICK, secure=True) as running:
        yield running


@pytest.fixture(params=["embedded", "kafka"])
def either_broker(request):
    """Runs a test in both modes: None, and then the broker."""
    return request.getfixturevalue("broker") if request.param == "kafka" else None


@pytest.fixture(params=["embedded", "kafka"])
def either_quick_broker(request):
    return request.getfixturevalue("quick_broker") if request.param == "kafka" else None


@pytest.fixture
def deploy(tmp_path):
    """Makes a `Deployment`, and ends its workers after the test."""
    from support.service import Deployment

    homes = (tmp_path / f"deployment-{number}" for number in itertools.count())
    with ExitStack() as stack:
        yield lambda *args, **kwargs: stack.enter_context(Deployment(next(homes), *args, **kwargs))
