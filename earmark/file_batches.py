"""Reading of many files ahead of inference, and their grouping so that short files share batches."""

import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import NamedTuple, Self

from earmark.audio.samples import Waveform, to_samples
from earmark.errors import AudioError
from earmark.settings import AudioLimits
from earmark.transcription import SegmentedAudio, segment_audio
from earmark.utils.progress import ProgressCallback, ProgressEvent, ignore_progress
from earmark.utils.resources import count_available_cores

MAX_READER_THREADS = 8
# The first group is one file, so that its result is early. Larger groups have batches with less padding.
GROUP_GROWTH_FACTOR = 4
MAX_GROUP_FILES = 64
MAX_GROUP_SAMPLES = to_samples(16 * 60)
# Files that wait for inference take 4 bytes per sample, in memory or in the temporary directory.
MAX_PREFETCHED_FILES = 2 * MAX_GROUP_FILES
MAX_PREFETCHED_SAMPLES = 2 * MAX_GROUP_SAMPLES


class SegmentedFile(NamedTuple):
    """A file's speech segments, or the reason why it cannot be read."""

    path: Path
    audio: SegmentedAudio | AudioError


class SegmentedFileReader:
    """Decodes files and detects their speech in background threads. Use it as a context manager."""

    def __init__(self, paths: Sequence[Path], limits: AudioLimits) -> None:
        """Start reading `paths`."""
        self._paths = paths
        self._limits = limits
        self._executor = ThreadPoolExecutor(min(MAX_READER_THREADS, count_available_cores()), "file-reader")
        self._futures: dict[int, Future[SegmentedFile]] = {}  # by index in `paths`, until consumed
        self._submitted_count = 0
        self._consumed_count = 0
        self._condition = threading.Condition()  # guards the following attributes
        self._is_closed = False
        self._required_index = 0  # files up to this one are read regardless of MAX_PREFETCHED_SAMPLES
        self._sample_counts: dict[int, int] = {}  # decoded so far, by index, until consumed
        self._submit_files()

    def __enter__(self) -> Self:
        """Return this reader."""
        return self

    def __exit__(self, *_exception: object) -> None:
        """Cancel the reading, so that Ctrl-C does not wait for a long file."""
        with self._condition:
            self._is_closed = True
            self._condition.notify_all()
        self._executor.shutdown(cancel_futures=True)

    def iter_groups(self) -> Iterator[list[SegmentedFile]]:
        """Yield the files in order, in groups that should share batches. A long file is alone."""
        max_files = 1
        while self._consumed_count < len(self._paths):
            group = [self._consume_file()]
            sample_count = _count_samples(group[0])
            while len(group) < max_files and self._consumed_count < len(self._paths):
                if sample_count < MAX_GROUP_SAMPLES:
                    sample_count += _count_samples(self._wait_for_file(self._consumed_count))
                if sample_count >= MAX_GROUP_SAMPLES:
                    break
                group.append(self._consume_file())
            yield group
            max_files = min(GROUP_GROWTH_FACTOR * max_files, MAX_GROUP_FILES)

    def iter_upcoming_clips(self) -> Iterator[Waveform]:
        """Yield the speech clips of the files after the last group, for a calibration that needs more."""
        for index in range(self._consumed_count, len(self._paths)):
            is_submitted = index < self._submitted_count
            file = self._wait_for_file(index) if is_submitted else self._read_file(index, ignore_progress)
            if not isinstance(file.audio, AudioError):  # which is reported with that file's group
                yield from file.audio.iter_clips()

    def _submit_files(self) -> None:
        for index in range(self._submitted_count, self._consumed_count + MAX_PREFETCHED_FILES):
            if index < len(self._paths):
                on_progress = partial(self._throttle_reading, index)
                self._futures[index] = self._executor.submit(self._read_file, index, on_progress)
                self._submitted_count += 1

    def _wait_for_file(self, index: int) -> SegmentedFile:
        with self._condition:
            self._required_index = max(self._required_index, index)
            self._condition.notify_all()
        return self._futures[index].result()

    def _consume_file(self) -> SegmentedFile:
        index = self._consumed_count
        file = self._wait_for_file(index)
        del self._futures[index]
        self._consumed_count += 1
        with self._condition:
            self._sample_counts.pop(index, None)
            self._required_index = max(self._required_index, index + 1)
            self._condition.notify_all()
        self._submit_files()
        return file

    def _read_file(self, index: int, on_progress: ProgressCallback) -> SegmentedFile:
        path = self._paths[index]
        try:
            return SegmentedFile(path, segment_audio(path, self._limits, on_progress=on_progress))
        except AudioError as error:
            return SegmentedFile(path, error.with_traceback(None))  # whose frames would retain the samples

    def _throttle_reading(self, index: int, event: ProgressEvent) -> None:
        """Block the thread that reads the file at `index` while too much audio waits for inference."""
        with self._condition:
            self._sample_counts[index] = event.completed
            self._condition.wait_for(
                lambda: (
                    self._is_closed
                    or index <= self._required_index
                    or sum(self._sample_counts.values()) <= MAX_PREFETCHED_SAMPLES
                )
            )
            if self._is_closed:
                raise CancelledError


def _count_samples(file: SegmentedFile) -> int:
    return 0 if isinstance(file.audio, AudioError) else file.audio.source.sample_count
