import threading

import pytest

from selpred.threads import behind, bounded_map, prefetch


def failing_after(count):
    yield from range(count)
    raise OSError("while reading")


def refusing(refused):
    def work(number):
        if number == refused:
            raise ValueError("while working")
        return number

    return work


RUNNERS = {
    "prefetch": lambda work, given: list(map(work, prefetch(given))),
    "behind": behind,
    "bounded_map": lambda work, given: list(bounded_map(work, given, 3)),
}


@pytest.mark.parametrize("runner", RUNNERS.values(), ids=RUNNERS)
@pytest.mark.parametrize("count", [1, 2, 3, 9])
def test_the_error_is_the_one_that_a_plain_loop_would_raise(runner, count):
    with pytest.raises(ValueError, match="working"):
        runner(refusing(count - 1), failing_after(count))
    with pytest.raises(OSError, match="reading"):
        runner(refusing(None), failing_after(count))


def test_behind_works_in_order_and_on_another_thread_only_from_the_third():
    done = []
    behind(lambda number: done.append((number, threading.get_ident())), iter(range(50)))
    assert [number for number, _ in done] == list(range(50))
    assert [number for number, thread in done if thread == threading.get_ident()] == [0, 1]


def test_bounded_map_keeps_the_order_of_work_that_ends_out_of_order():
    second_is_done = threading.Event()

    def work(number):
        assert number or second_is_done.wait(10)
        second_is_done.set()
        return number

    assert list(bounded_map(work, range(5), 2)) == list(range(5))
