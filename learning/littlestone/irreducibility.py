"""Irreducibility: a class is k-irreducible if fixing any k points to its SOA's labels keeps Ldim.

It matters because an irreducible class shares its SOA with every larger class of the same
dimension. That is how chunks that saw different records come to name the same hypothesis.
"""

from collections.abc import Sequence

from unlearnd.learning.littlestone.dimension import Search, sides, splitting
from unlearnd.learning.littlestone.hypotheses import Subclass


def find_reduction(
    subclass: Subclass, depth: int, columns: Sequence[Subclass], search: Search
) -> list[Subclass] | None:
    """Up to `depth` restrictions that show the subclass to be reducible, or None.

    A restriction is the mask of the rows that have one label at one point. All but the last keep
    the dimension, and both sides of the last lose it. The search is greedy: it is exact at depth
    1, and deeper it may miss a reduction but never invents one.
    """
    columns = splitting(subclass, columns)
    dimension = search.dimension(subclass, columns)
    path: list[Subclass] = []
    while columns and len(path) < depth:
        keeping, reducing = [], []
        for column in columns:
            for mask in (column, ~column):
                if search.at_least(subclass & mask, dimension, columns):
                    keeping.append(mask)
                    break
            else:
                reducing.append(column)
        if reducing:
            most_even = max(reducing, key=lambda column: sides(subclass, column)[0].bit_count())
            return [*path, most_even]
        path.append(min(keeping, key=lambda mask: (subclass & mask).bit_count()))
        subclass &= path[-1]
        columns = splitting(subclass, columns)
    return None


def cut_along(subclass: Subclass, path: Sequence[Subclass]) -> list[Subclass]:
    """Partition a subclass: what each restriction cuts off, and what is left at the end."""
    pieces = []
    for mask in path:
        pieces.append(subclass & ~mask)
        subclass &= mask
    return [*pieces, subclass]
