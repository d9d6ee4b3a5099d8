"""Loading the splits of an exported dataset, and the audio of manifest entries."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from earmark.audio.samples import Waveform
from earmark.audio.source import open_audio
from earmark.datasets.metadata import DatasetSummary, read_dataset_summary
from earmark.errors import AudioError, EarmarkError
from earmark.formats.manifest import ManifestEntry, Split
from earmark.formats.table_reader import read_reference_manifest
from earmark.languages.definitions import LanguageRegistry
from earmark.settings import NO_AUDIO_LIMITS, AudioLimits
from earmark.utils.files import read_text


@dataclass(frozen=True)
class DatasetSplits:
    """The entries of each split of a dataset directory."""

    train: list[ManifestEntry]
    dev: list[ManifestEntry]
    test: list[ManifestEntry]
    summary: DatasetSummary | None  # None for hand-written manifests


def load_dataset_splits(
    directory: Path, default_language: str | None = None, *, languages: LanguageRegistry | None = None
) -> DatasetSplits:
    """Read the manifests in `directory`, using `default_language` for entries that name no language.

    `languages` defaults to the definitions in `directory`.
    """
    if not (directory / "train.jsonl").is_file():
        raise EarmarkError(f"{directory} is not an export: it has no train.jsonl. If it is a zip, unzip it.")
    languages = languages or LanguageRegistry([directory])
    train, dev, test = (
        attach_languages(_read_split(directory / f"{split}.jsonl", default_language), languages)
        for split in Split
    )
    if not train:
        raise EarmarkError(f"{directory} has no rows in train.jsonl. Review more audio, and export again.")
    return DatasetSplits(train, dev, test, read_dataset_summary(directory))


def attach_languages(entries: Sequence[ManifestEntry], registry: LanguageRegistry) -> list[ManifestEntry]:
    """Return `entries` with the rules that `registry` has for their languages."""
    languages = {code: registry.load_language(code) for code in {entry.language for entry in entries}}
    return [replace(entry, defined_language=languages[entry.language]) for entry in entries]


def iter_utterance_audio(
    entries: Sequence[ManifestEntry], limits: AudioLimits = NO_AUDIO_LIMITS
) -> Iterator[tuple[int, Waveform]]:
    """Yield the index and waveform of each of `entries`, grouped by file so that each file is opened once."""
    indices_by_path = defaultdict(list)
    for index, entry in enumerate(entries):
        indices_by_path[entry.audio_path].append(index)
    for audio_path, indices in indices_by_path.items():
        try:
            source = open_audio(audio_path, limits)
        except AudioError as error:
            raise AudioError(f"{entries[indices[0]].source_location}: {audio_path.name}: {error}") from None
        spans = {index: entries[index].compute_span(source.sample_count) for index in indices}
        indices.sort(key=spans.__getitem__)
        for index in indices:
            yield index, source.samples.read_span(spans[index])


def _read_split(path: Path, default_language: str | None) -> list[ManifestEntry]:
    if not path.exists() or not read_text(path).strip():
        return []
    entries = read_reference_manifest(path)
    return [replace(entry, language=entry.language or default_language) for entry in entries]
