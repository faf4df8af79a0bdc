import pytest

from support.events import add
from support.memory import MemoryService
from support.service import small_models


@pytest.fixture
def service():
    """Model "m" at version 1, with ids 0 to 19, and two records for each of ten subjects."""
    service = MemoryService(small_models("m"))
    service.send(*(add(i, f"s{i // 2}") for i in range(20)))
    service.wait()
    return service
