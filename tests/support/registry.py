from contextlib import contextmanager

from unlearnd.learning.families import FAMILIES


@contextmanager
def registered(family):
    """Give the registry one more entry, for a while."""
    FAMILIES.append(family)
    try:
        yield family
    finally:
        FAMILIES.remove(family)
