import itertools
import threading

import pytest

from tensorvision.support.parallel import newest_only, parallel_map, prompt_map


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


def test_a_live_source_gives_its_newest_item_and_then_its_failure():
    taken, sent = threading.Event(), threading.Event()

    def source():
        yield 0
        assert taken.wait(30)
        yield from range(1, 100)
        sent.set()
        raise OSError("unplugged")

    items = newest_only(source())
    assert next(items) == 0
    taken.set()
    assert sent.wait(30)
    assert next(items) == 99
    with pytest.raises(OSError, match="unplugged"):
        next(items)
