import threading

import pytest

from earmark.utils.prefetch import iter_prefetched


def test_items_are_computed_ahead_and_error_keeps_its_position():
    has_failed = threading.Event()

    def generate_items():
        yield from (0, None, 2)
        has_failed.set()
        raise ValueError("fourth item")

    items = iter_prefetched(generate_items(), 3)
    assert next(items) == 0
    assert has_failed.wait(10)
    assert [next(items), next(items)] == [None, 2]
    with pytest.raises(ValueError, match="fourth item"):
        next(items)
