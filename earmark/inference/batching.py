"""Grouping of clips into windows, and into batches of bounded size."""

from collections.abc import Callable, Hashable, Iterable, Iterator
from itertools import groupby

from earmark.audio.samples import SAMPLE_RATE

MAX_BATCH_CLIPS = 32
MAX_BATCH_SAMPLES = 480 * SAMPLE_RATE  # including the padding that a GPU batch needs
MAX_GPU_BATCH_SAMPLES = 960 * SAMPLE_RATE  # MAX_BATCH_CLIPS of Whisper's windows


def iter_windows[Item](
    items: Iterable[Item],
    get_sample_count: Callable[[Item], int],
    window_samples: int,
    get_recording_key: Callable[[Item], Hashable] = lambda _: None,
) -> Iterator[list[Item]]:
    """Yield consecutive `items` of one recording in groups of at most `window_samples`, or else alone.

    Batches consist of whole windows, so that the text does not depend on the batch size.
    """
    for _, recording_items in groupby(items, get_recording_key):
        window: list[Item] = []
        for item in recording_items:
            if window and sum(map(get_sample_count, [*window, item])) > window_samples:
                yield window
                window = []
            window.append(item)
        yield window


def iter_window_batches[Item](
    windows: Iterable[list[Item]], get_sample_count: Callable[[Item], int], **limits: int
) -> Iterator[list[list[Item]]]:
    """Yield batches of `windows`. Each counts as one clip toward the `limits` of `iter_batches`."""
    return iter_batches(windows, lambda window: sum(map(get_sample_count, window)), **limits)


def iter_batches[Item](
    items: Iterable[Item],
    get_sample_count: Callable[[Item], int],
    *,
    max_clips: int = MAX_BATCH_CLIPS,
    max_samples: int = MAX_BATCH_SAMPLES,
    first_batch_clips: int | None = None,
) -> Iterator[list[Item]]:
    """Yield consecutive `items` in batches of at most `max_clips` items and `max_samples` padded samples.

    With `first_batch_clips`, batches start at that size and double, so the first result arrives sooner.
    """
    clip_limit = first_batch_clips or max_clips
    batch: list[Item] = []
    for item in items:
        padded_samples = (len(batch) + 1) * max(map(get_sample_count, [*batch, item]))
        if batch and (len(batch) == clip_limit or padded_samples > max_samples):
            yield batch
            batch = []
            clip_limit = min(2 * clip_limit, max_clips)
        batch.append(item)
    if batch:
        yield batch
