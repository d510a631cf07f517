"""Letting a reader work on the next chunk while the last one is checked."""

from __future__ import annotations

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from typing import TypeVar

Item = TypeVar("Item")


def ahead(items: Iterator[Item]) -> Iterator[Item]:
    """The same items, from the third on made one step ahead by another thread."""
    yield from islice(items, 2)
    if (item := next(items, None)) is None:
        return
    with ThreadPoolExecutor(1) as worker:
        while item is not None:
            coming = worker.submit(next, items, None)
            yield item
            item = coming.result()
