"""Keeping a base model's punctuation and capitalization when the corrections have none."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from rapidfuzz.distance import Levenshtein

from earmark.evaluation.comparison import CER_FALLBACK_WER_THRESHOLD
from earmark.evaluation.metrics import compute_error_counts, select_primary_metric
from earmark.languages.normalization import PUNCTUATION, compute_punctuation_rate
from finetune.dataset import Utterance

SAMPLE_CLIPS = 24  # transcribed to find out how the base model formats its text
MIN_FORMATTED_FRACTION = 0.2


@dataclass(frozen=True)
class Formatting:
    """What to copy from the base model's hypotheses into the references."""

    punctuation: bool
    capitalization: bool


def has_mixed_case(text: str) -> bool:
    """Return whether `text` has both lowercase and uppercase letters."""
    return text not in (text.lower(), text.upper())


def compute_mixed_case_rate(texts: Sequence[str]) -> float:
    """Compute the fraction of `texts` that have both lowercase and uppercase letters."""
    return sum(map(has_mixed_case, texts)) / max(1, len(texts))


def find_missing_formatting(references: Sequence[str], hypotheses: Sequence[str]) -> Formatting:
    """Find what `hypotheses` commonly have and `references` have less than half as often."""

    def is_missing(compute_rate: Callable[[Sequence[str]], float]) -> bool:
        hypothesis_rate = compute_rate(hypotheses)
        return hypothesis_rate > MIN_FORMATTED_FRACTION and compute_rate(references) < hypothesis_rate / 2

    return Formatting(is_missing(compute_punctuation_rate), is_missing(compute_mixed_case_rate))


def transfer_formatting(reference: str, hypothesis: str, formatting: Formatting) -> str:
    """Copy punctuation and capitals from `hypothesis` to the aligned words of `reference`."""
    words, hypothesis_words = reference.split(), hypothesis.split()
    if not words or not hypothesis_words:
        return reference
    stems = [word.rstrip(PUNCTUATION) for word in hypothesis_words]
    marks = [word[len(stem) :] for word, stem in zip(hypothesis_words, stems, strict=True)]
    blocks = Levenshtein.opcodes(
        [word.lower().rstrip(PUNCTUATION) for word in words], [s.lower() for s in stems]
    )
    source_indices = {
        index: block.dest_start + index - block.src_start
        for block in blocks
        if block.tag in ("equal", "replace")
        for index in range(block.src_start, block.src_end)
    }
    if formatting.capitalization and not has_mixed_case(reference):
        words = [word.lower() for word in words]
        for index, source_index in source_indices.items():
            stem = stems[source_index]
            if stem.lower() == words[index].rstrip(PUNCTUATION):
                words[index] = stem + words[index][len(stem.lower()) :]
            elif index and source_index and marks[source_index - 1].endswith((".", "?", "!")):
                words[index] = words[index].capitalize()
        if hypothesis_words[0][0].isupper():
            words[0] = words[0][0].upper() + words[0][1:]
    if formatting.punctuation and set(reference).isdisjoint(PUNCTUATION):
        # The hypothesis's final mark belongs at the end of the reference, wherever its last word aligns.
        for index, source_index in source_indices.items():
            if index < len(words) - 1 and source_index < len(marks) - 1:
                words[index] += marks[source_index]
        words[-1] += marks[-1]
    return " ".join(words)


def restore_formatting(
    utterances: Sequence[Utterance], transcribe: Callable[[Sequence[Utterance]], list[str]]
) -> list[Utterance] | None:
    """Give the references the formatting that only the base model has. Return None if there is none."""
    sample = utterances[:: max(1, len(utterances) // SAMPLE_CLIPS)][:SAMPLE_CLIPS]
    hypotheses = transcribe(sample)
    formatting = find_missing_formatting([utterance.entry.text or "" for utterance in utterances], hypotheses)
    references = [utterance.entry.text or "" for utterance in sample]
    if not (formatting.punctuation or formatting.capitalization) or not any(references):
        return None
    languages = [utterance.entry.language_rules for utterance in sample]
    error_counts = compute_error_counts(references, hypotheses, languages)
    # A model that does not know the language has no formatting in it to lose.
    if error_counts[select_primary_metric(languages)].rate > CER_FALLBACK_WER_THRESHOLD:
        return None
    restored = []
    for utterance, hypothesis in zip(utterances, transcribe(utterances), strict=True):
        language = utterance.entry.language_rules
        reference = language.remove_tags(utterance.entry.text or "")
        text = transfer_formatting(reference, hypothesis, formatting)
        if language.normalize_for_scoring(text) != language.normalize_for_scoring(reference):
            text = reference  # an added mark is a letter of this language
        restored.append(replace(utterance, entry=replace(utterance.entry, text=text)))
    return restored
