import itertools
import threading

import pytest

from tensorvision.support.parallel import parallel_map, prompt_map


@pytest.mark.parametrize("mapper", [parallel_map, prompt_map])
def test_finished_results_come_before_the_sources_failure(mapper):
    def source():
        yield from range(7)
        raise OSError("unplugged")

    results = mapper(str, source(), 3)
    assert list(itertools.islice(results, 7)) == list("0123456")
    with pytest.raises(OSError, match="unplugged"):
        next(results)


def test_an_endless_source_is_read_only_a_little_ahead_and_then_left_alone():
    source, before = itertools.count(), set(threading.enumerate())
    results = prompt_map(str, source, 2)
    assert list(itertools.islice(results, 10)) == list("0123456789")
    results.close()
    assert next(source) <= 15
    assert set(threading.enumerate()) <= before


def test_leaving_does_not_wait_for_the_sources_next_item(monkeypatch):
    left, waits, join = threading.Event(), [], threading.Thread.join

    def source():
        yield 0
        left.wait(30)

    monkeypatch.setattr(
        threading.Thread, "join", lambda thread, timeout=None: waits.append(timeout) or join(thread, timeout)
    )
    results = prompt_map(str, source(), 1)
    assert next(results) == "0"
    results.close()
    left.set()
    assert waits[0] <= 0.1
