"""Selecting the adapter that a fine-tune of MMS starts from."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from earmark.checkpoints.catalog import ModelSpec
from earmark.formats.manifest import ManifestEntry
from earmark.languages.registry import UNDETERMINED_LANGUAGE
from earmark.models.mms.adapters import find_default_adapter, list_language_adapters
from finetune.dataset import Utterance


class AdapterSelection(NamedTuple):
    """The adapter to train, and the message that reports it."""

    adapter_name: str
    message: str


def select_initial_adapter(
    vocabularies: Mapping[str, Collection[str]], utterances: Sequence[Utterance]
) -> AdapterSelection:
    """Select an adapter of the main language of `utterances`, or else any, by coverage of their letters."""
    entries = [utterance.entry for utterance in utterances]
    language_counts = Counter(entry.language or UNDETERMINED_LANGUAGE for entry in entries)
    language = max(language_counts, key=language_counts.__getitem__, default=UNDETERMINED_LANGUAGE)
    text = "".join(entry.language_rules.normalize_for_training(entry.text or "") for entry in entries)
    letter_counts = Counter(character for character in text.lower() if character.isalpha())
    default_name = find_default_adapter(language, vocabularies)

    def rank_adapter(name: str) -> tuple[int, bool, int]:
        covered_count = sum(count for letter, count in letter_counts.items() if letter in vocabularies[name])
        return covered_count, name == default_name, -len(vocabularies[name])

    if candidates := list_language_adapters(language, vocabularies):
        name = max(candidates, key=rank_adapter)
        return AdapterSelection(name, f"Training starts from the MMS adapter {name}.")
    name = max(sorted(vocabularies), key=rank_adapter)
    return AdapterSelection(
        name,
        f"MMS has no adapter for the language {language!r}, so training starts from the adapter {name}, "
        "whose vocabulary best covers the letters of the corrections.",
    )


def create_baseline_spec(
    spec: ModelSpec, adapter_name: str, adapter_names: Collection[str], test_entries: Sequence[ManifestEntry]
) -> ModelSpec:
    """Return `spec` as it is scored on test: with `adapter_name`, unless several languages have their own."""
    languages = {entry.language or UNDETERMINED_LANGUAGE for entry in test_entries}
    if len(languages) > 1 and all(find_default_adapter(language, adapter_names) for language in languages):
        return spec
    return replace(spec, adapter=adapter_name)
