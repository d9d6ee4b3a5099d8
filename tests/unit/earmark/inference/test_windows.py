import random

import pytest

from earmark.checkpoints.catalog import ModelSpec, apply_window_decision
from earmark.inference.batching import iter_windows


@pytest.mark.parametrize("seed", range(20))
def test_windows_keep_order_limit_and_recording(seed):
    generator = random.Random(seed)
    items = sorted((generator.randrange(4), generator.randint(1, 40)) for _ in range(30))
    limit = generator.choice([0, 30])
    windows = list(iter_windows(items, lambda item: item[1], limit, lambda item: item[0]))
    assert [item for window in windows for item in window] == items
    for window in windows:
        assert len({recording for recording, _ in window}) == 1
        assert len(window) == 1 or sum(length for _, length in window) <= limit


@pytest.mark.parametrize(
    ("source", "declared", "expected"),
    [
        ("openai/whisper-medium", None, True),
        ("openai/whisper-medium", False, False),
        ("SECT19N/whisper-small-ckb-merged", None, False),
        ("SECT19N/whisper-small-ckb-merged", True, True),
    ],
)
def test_only_known_checkpoints_join_segments(tmp_path, source, declared, expected):
    spec = ModelSpec("model", source, joins_segments=declared)
    assert apply_window_decision(spec, tmp_path).joins_segments is expected
