"""Loading datasets, and keeping the audio of dev and test out of training."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import batched
from pathlib import Path

from earmark.audio.flac import compute_audio_fingerprint, encode_flac
from earmark.audio.samples import to_seconds
from earmark.datasets.leakage import compute_fingerprints
from earmark.datasets.loading import (
    DatasetSplits,
    attach_languages,
    iter_utterance_audio,
    load_dataset_splits,
)
from earmark.errors import EarmarkError
from earmark.formats.manifest import ManifestEntry, Split
from earmark.formats.table_reader import read_manifest
from earmark.inference.model import MIN_CLIP_SAMPLES
from earmark.languages.definitions import LanguageRegistry
from earmark.utils.files import read_text, write_atomically
from earmark.utils.progress import ProgressCallback, ProgressEvent, ProgressStage
from finetune.workers import WorkerPool

UNLABELED_FILE_NAME = "unlabeled.jsonl"
MAX_UNLABELED_CLIPS = 50_000  # about 100 hours, which bounds the time of checking and pseudo-labeling
INSPECTION_CHUNK_CLIPS = 1000  # between two progress events
MIN_OVERLAP_SECONDS = 0.01  # adjacent spans may overlap by less through rounding


@dataclass(frozen=True)
class Utterance:
    """A manifest entry whose audio has been read once."""

    entry: ManifestEntry
    sample_count: int
    fingerprints: frozenset[str]
    repeat_count: int = 1  # per epoch


@dataclass(frozen=True)
class Example:
    """An utterance with the token ids to train on."""

    utterance: Utterance
    label: list[int]


@dataclass
class Corpus:
    """The utterances that a run may use. None of `train` and `unlabeled` holds audio of dev or test."""

    splits: DatasetSplits  # as given
    train: list[Utterance] = field(default_factory=list)
    dev: list[Utterance] = field(default_factory=list)
    unlabeled: list[Utterance] = field(default_factory=list)
    skipped_rows: list[str] = field(default_factory=list)

    def skip_row(self, entry: ManifestEntry, reason: object) -> None:
        """Record that `entry` is not used, for the report."""
        self.skipped_rows.append(f"{entry.source_location}: {reason}")


class AudioIndex:
    """Recognizes utterances' audio by its samples, by its segment key, or by its span in a file."""

    def __init__(self, utterances: Iterable[Utterance]) -> None:
        self._fingerprints: set[str] = set()
        self._intervals: dict[Path, list[tuple[float, float]]] = defaultdict(list)
        for utterance in utterances:
            self._fingerprints |= utterance.fingerprints
            self._intervals[utterance.entry.audio_path.resolve()].append(_get_interval(utterance.entry))

    def __contains__(self, utterance: Utterance) -> bool:
        if not self._fingerprints.isdisjoint(utterance.fingerprints):
            return True
        start, end = _get_interval(utterance.entry)
        return any(
            min(end, other_end) - max(start, other_start) > MIN_OVERLAP_SECONDS
            for other_start, other_end in self._intervals.get(utterance.entry.audio_path.resolve(), ())
        )


def _get_interval(entry: ManifestEntry) -> tuple[float, float]:
    if entry.offset_seconds is None:
        return 0, math.inf
    return entry.offset_seconds, entry.offset_seconds + (entry.duration_seconds or math.inf)


def load_corpus(
    directories: Sequence[Path],
    default_language: str | None,
    pool: WorkerPool,
    on_progress: ProgressCallback,
    *,
    repeat_counts: Sequence[int] | None = None,
    include_unlabeled: bool = False,
    language_directories: Sequence[Path] = (),
) -> Corpus:
    """Mix the datasets in `directories`. One dataset's dev and test are held out from all of them.

    `language_directories` are searched for the language definitions that the datasets lack.
    """
    if repeat_counts and len(repeat_counts) != len(directories):
        raise EarmarkError(
            f"dataset_repeats has {len(repeat_counts)} values for {len(directories)} datasets."
        )
    languages = LanguageRegistry([*directories, *language_directories])
    datasets = [
        load_dataset_splits(directory, default_language, languages=languages) for directory in directories
    ]
    corpus = Corpus(_merge_splits(datasets))
    inspect = partial(_inspect_entries, pool=pool, on_progress=on_progress)
    test, dev = inspect(corpus.splits.test), inspect(corpus.splits.dev)
    test_index, dev_index = AudioIndex(test), AudioIndex(dev)

    def exclude_audio(utterances: Iterable[Utterance], **indices: AudioIndex) -> Iterable[Utterance]:
        for utterance in utterances:
            if split := next((name for name, index in indices.items() if utterance in index), None):
                corpus.skip_row(utterance.entry, f"the same audio is in {split}")
            else:
                yield utterance

    corpus.dev += exclude_audio(dev, test=test_index)
    for dataset, repeat_count in zip(datasets, repeat_counts or [1] * len(datasets), strict=True):
        usable = exclude_audio(inspect(dataset.train), test=test_index, dev=dev_index)
        corpus.train += (replace(utterance, repeat_count=repeat_count) for utterance in usable)
    if include_unlabeled:
        entries = [
            entry
            for directory, dataset in zip(directories, datasets, strict=True)
            for entry in _read_unlabeled(directory / UNLABELED_FILE_NAME, dataset, corpus)
        ]
        stride = math.ceil(len(entries) / MAX_UNLABELED_CLIPS) or 1
        corpus.unlabeled += exclude_audio(
            inspect(attach_languages(entries[::stride], languages)),
            test=test_index,
            dev=dev_index,
            train=AudioIndex(corpus.train),
        )
    return corpus


def _merge_splits(datasets: Sequence[DatasetSplits]) -> DatasetSplits:
    return DatasetSplits(
        train=[entry for dataset in datasets for entry in dataset.train],
        dev=[entry for dataset in datasets for entry in dataset.dev],
        test=[entry for dataset in datasets for entry in dataset.test],
        summary=next((dataset.summary for dataset in datasets if dataset.summary), None),
    )


def _read_unlabeled(path: Path, dataset: DatasetSplits, corpus: Corpus) -> Iterable[ManifestEntry]:
    if not path.is_file() or not read_text(path).strip():
        return
    entries, errors = read_manifest(path)
    corpus.skipped_rows += errors
    languages = {entry.language for entry in dataset.train}
    default_language = languages.pop() if len(languages) == 1 else None
    for entry in entries:
        if entry.split in (Split.DEV, Split.TEST):
            corpus.skip_row(entry, f"it belongs to {entry.split}")
        else:
            yield replace(entry, text=None, language=entry.language or default_language)


def _inspect_entries(
    entries: Sequence[ManifestEntry], pool: WorkerPool, on_progress: ProgressCallback
) -> list[Utterance]:
    utterances: list[Utterance] = []
    for chunk in batched(entries, INSPECTION_CHUNK_CLIPS):
        on_progress(ProgressEvent(ProgressStage.VALIDATING, len(utterances), len(entries)))
        utterances += pool.map_chunks(_read_utterances, chunk)
    return utterances


def _read_utterances(entries: Sequence[ManifestEntry]) -> list[Utterance]:
    utterances = {
        index: Utterance(
            entries[index], len(waveform), frozenset(compute_fingerprints(entries[index], waveform))
        )
        for index, waveform in iter_utterance_audio(entries)
    }
    return [utterances[index] for index in range(len(entries))]


def extract_spans(utterances: Sequence[Utterance], directory: Path) -> list[Utterance]:
    """Write each span of a longer file to `directory`, so that a step does not decode the whole file."""
    extracted = list(utterances)
    indices = [
        index for index, utterance in enumerate(utterances) if utterance.entry.offset_seconds is not None
    ]
    for span_index, waveform in iter_utterance_audio([utterances[index].entry for index in indices]):
        utterance = utterances[indices[span_index]]
        directory.mkdir(parents=True, exist_ok=True)
        path = directory / f"{compute_audio_fingerprint(waveform)}.flac"
        write_atomically(path, encode_flac(waveform))
        entry = replace(utterance.entry, audio_path=path, offset_seconds=None, duration_seconds=None)
        extracted[indices[span_index]] = replace(utterance, entry=entry)
    return extracted


def sum_seconds(utterances: Iterable[Utterance]) -> float:
    """Sum the duration of `utterances` in seconds."""
    return to_seconds(sum(utterance.sample_count for utterance in utterances))


def merge_fingerprints(utterances: Iterable[Utterance]) -> set[str]:
    """Return the union of the fingerprints of `utterances`."""
    return {fingerprint for utterance in utterances for fingerprint in utterance.fingerprints}


def sample_evenly(utterances: Sequence[Utterance], max_seconds: float) -> list[Utterance]:
    """Return about `max_seconds` of `utterances`, spaced evenly so that every speaker is represented."""
    count = math.ceil(len(utterances) * min(1.0, max_seconds / (sum_seconds(utterances) or 1)))
    return [utterances[index * len(utterances) // count] for index in range(count)]


def select_by_length(corpus: Corpus, utterances: Iterable[Utterance], max_samples: int) -> list[Utterance]:
    """Return the `utterances` that a model can take whole, and record the others as skipped."""
    selected = []
    for utterance in utterances:
        if utterance.sample_count > max_samples:
            corpus.skip_row(utterance.entry, f"the clip is longer than {to_seconds(max_samples):g} s")
        elif utterance.sample_count < MIN_CLIP_SAMPLES:
            corpus.skip_row(utterance.entry, f"the clip is shorter than {to_seconds(MIN_CLIP_SAMPLES):g} s")
        else:
            selected.append(utterance)
    return selected
