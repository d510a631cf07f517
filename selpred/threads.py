"""Working on several pieces at once, with results and errors in the order of a plain loop."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from itertools import islice
from typing import TypeVar

Given = TypeVar("Given")
Done = TypeVar("Done")


def prefetch(items: Iterator[Done]) -> Iterator[Done]:
    """The same items, from the third on made one step ahead by another thread."""
    yield from islice(items, 2)
    if (item := next(items, None)) is None:
        return
    with ThreadPoolExecutor(1) as worker:
        while item is not None:
            coming = worker.submit(next, items, None)
            yield item
            item = coming.result()


def behind(work: Callable[[Given], object], given: Iterator[Given]) -> None:
    """Do `work` on each in turn, from the third on by another thread while the next is made."""
    for one in islice(given, 2):
        work(one)
    with ThreadPoolExecutor(1) as worker:
        running = None
        try:
            for one in given:
                if running is not None:
                    running.result()
                running = worker.submit(work, one)
        finally:
            if running is not None:
                running.result()


def bounded_map(
    work: Callable[[Given], Done], given: Iterable[Given], width: int
) -> Iterator[Done]:
    """`map`, with up to `width` at a time. Unlike an executor's own, it reads no further ahead."""
    if width <= 1:
        yield from map(work, given)
        return
    pool = ThreadPoolExecutor(width)
    try:
        pending: deque[Future[Done]] = deque()
        for future in _submitted(pool, work, given):
            pending.append(future)
            if len(pending) > width:
                yield _result(pending.popleft())
        while pending:
            yield _result(pending.popleft())
    finally:
        # Without waiting, so that Ctrl-C is answered at once.
        pool.shutdown(wait=False, cancel_futures=True)


def _result(future: Future[Done]) -> Done:
    # Under polars' signal handler, a wait without a timeout sleeps through Ctrl-C.
    while not wait([future], timeout=0.25).done:
        pass
    return future.result()


def _submitted(
    pool: ThreadPoolExecutor, work: Callable[[Given], Done], given: Iterable[Given]
) -> Iterator[Future[Done]]:
    """An error in `given` comes as a last future, so that an earlier piece's error comes first."""
    try:
        for one in given:
            yield pool.submit(work, one)
    except Exception as error:
        failed: Future[Done] = Future()
        failed.set_exception(error)
        yield failed
