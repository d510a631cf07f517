"""Working on several runs at once, while the next is being read."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

Given = TypeVar("Given")
Done = TypeVar("Done")


def side_by_side(
    work: Callable[[Given], Done], given: Iterable[Given], width: int
) -> Iterator[Done]:
    """`map`, with up to `width` at a time. Unlike an executor's own, it reads no further ahead."""
    if width <= 1:
        yield from map(work, given)
        return
    pool = ThreadPoolExecutor(width)
    try:
        pending: deque[Future[Done]] = deque()
        for one in given:
            pending.append(pool.submit(work, one))
            if len(pending) > width:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        # Without waiting, so that Ctrl-C is answered at once.
        pool.shutdown(wait=False, cancel_futures=True)
