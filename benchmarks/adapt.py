"""python -m benchmarks.adapt: the accuracy gain and time cost of an n-gram language model and a glossary."""

import copy
import json
import random
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from statistics import fmean
from typing import Any
from unittest.mock import patch

from transformers import AutoTokenizer

from benchmarks.harness import (
    Results,
    compute_wer_percent,
    create_temporary_directory,
    download_checkpoint,
    get_dataset_directory,
    list_references,
    load_waveforms,
    read_manifest_records,
    read_utterances,
    run_benchmarks,
    time_command,
)
from benchmarks.timing import create_earmark_engine, get_fastest_config, time_engines
from earmark.audio.loudness import normalize_loudness
from earmark.audio.samples import Waveform
from earmark.checkpoints.metadata import REPORT_FILE_NAME
from earmark.decoding.hotwords import Glossary
from earmark.decoding.language_model import train_language_model
from earmark.evaluation.report import TrainingReport
from earmark.formats.manifest import Split
from earmark.inference.batching import iter_batches
from earmark.inference.model import AsrModel, load_model
from earmark.languages.registry import get_language
from earmark.models.base import FLOAT32_CONFIG
from earmark.utils.files import read_json_model, read_text
from finetune.adapt.corpus import remove_held_out_sentences, split_sentences

CTC_MODEL = "wav2vec2-english"
WHISPER_MODEL = "whisper-base"
ENGLISH = get_language("en")
FOLD_COUNT = 3
DEV_CALL_COUNT = 1  # One of the eight calls outside test, as in the app's own splits.
WORDS_PER_SENTENCE = 16
GLOSSARY_SEEDS = range(10, 15)
SPOKEN_TERM_COUNT = 50
DISTRACTOR_TERM_COUNT = 500
MIN_TERM_LENGTH = 5
MIN_DISTRACTOR_TOKEN_ID = 20_001  # Whisper's tokens are roughly in order of frequency.
WORD_START_MARKER = "Ġ"  # The byte-level BPE encoding of a leading space.


@dataclass(frozen=True)
class _AdaptationResult:
    """The test error rates without and with the language model, and the duration of `earmark adapt`."""

    before: float | None
    after: float | None
    confidence_interval: tuple[float, float] | None
    outcome: str
    test_word_count: int
    seconds: float


def measure_gain_on_calls() -> Results:
    """Cross-validate on en-harper-valley. A fold has 4 test calls, 1 dev call and 7 train calls."""
    records = read_manifest_records("en-harper-valley")
    # Brackets mark noise and unintelligible speech.
    records = [record for record in records if "[" not in record["text"] and "<" not in record["text"]]
    call_ids = sorted({record["call"] for record in records})
    folds = []
    for fold_index in range(FOLD_COUNT):
        call_splits = dict.fromkeys(call_ids[fold_index::FOLD_COUNT], Split.TEST)
        remaining_ids = [call_id for call_id in call_ids if call_id not in call_splits]
        call_splits |= dict.fromkeys(remaining_ids[:DEV_CALL_COUNT], Split.DEV)
        fold_records = [
            record | {"split": call_splits.get(record["call"], Split.TRAIN)} for record in records
        ]
        folds.append(asdict(_run_adaptation(fold_records)))
    weights = [fold["test_word_count"] for fold in folds]
    before = fmean([fold["before"] for fold in folds], weights)
    after = fmean([fold["after"] for fold in folds], weights)
    return {"before": before, "after": after, "relative_change": after / before - 1, "folds": folds}


def measure_gain_on_speechocean() -> Results:
    """Adapt on the dataset's own splits."""
    return asdict(_run_adaptation(read_manifest_records("en-speechocean")))


def measure_beam_search_overhead() -> Results:
    """Return the relative time that beam search adds. Calls are its worst case, as confidence is lowest."""
    entries = read_utterances("en-harper-valley")
    model = load_model(CTC_MODEL)
    greedy_recognizer = _create_fastest_recognizer(model)
    fused_recognizer = copy.copy(greedy_recognizer)
    sentences = [ENGLISH.tokenize_text(text) for text in list_references(entries[::2])]
    fused_recognizer.language_model = train_language_model(sentences, ENGLISH)
    engines = {
        name: create_earmark_engine(AsrModel.from_recognizer(model.spec, recognizer), FLOAT32_CONFIG)
        for name, recognizer in (("greedy", greedy_recognizer), ("beam_search", fused_recognizer))
    }
    timings = time_engines(engines, load_waveforms(entries[1::2]), chunk_count=4)
    return {
        "overhead": round(timings["beam_search"].elapsed_seconds / timings["greedy"].elapsed_seconds - 1, 3)
    }


def measure_lm_training_time(word_count: int = 2_000_000) -> Results:
    """Return the seconds to train on `word_count` words, drawn at random so that most n-grams are unique."""
    results = {}
    rng = random.Random(0)
    for code in ("uz", "km"):
        language = get_language(code)
        source_text = read_text(get_dataset_directory("text-ntrex") / f"{code}.txt")
        tokens = language.split_display_tokens(" ".join(source_text.split()))
        # Without word spaces, the tokens are syllables, and two count as one word.
        tokens_per_sentence = WORDS_PER_SENTENCE if language.has_word_spaces else 2 * WORDS_PER_SENTENCE
        text = "\n".join(
            "".join(rng.choices(tokens, k=tokens_per_sentence))
            for _ in range(word_count // WORDS_PER_SENTENCE)
        )
        start_time = time.perf_counter()
        sentences, _ = remove_held_out_sentences(
            split_sentences(text, language), source_text.splitlines(), language
        )
        train_language_model(sentences, language)
        results[code] = round(time.perf_counter() - start_time, 1)
    return results


def measure_glossary_gain() -> Results:
    """Return the WER and the number of missed terms, without a glossary and with each of five."""
    entries = read_utterances("en-librispeech-other")
    references = list_references(entries)
    clips = load_waveforms(entries)
    glossaries = _sample_glossaries(references)
    results = {}
    for model_name in (CTC_MODEL, WHISPER_MODEL):
        baseline, *biased = _transcribe_with_glossaries(load_model(model_name), clips, [None, *glossaries])
        results[model_name] = {
            "wer": [compute_wer_percent(references, hypotheses) for hypotheses in (baseline, *biased)],
            "missed_terms": [
                {
                    "before": _count_missed_terms(references, baseline, glossary),
                    "after": _count_missed_terms(references, hypotheses, glossary),
                }
                for hypotheses, glossary in zip(biased, glossaries, strict=True)
            ],
        }
    return results


def _run_adaptation(records: Sequence[dict[str, Any]]) -> _AdaptationResult:
    """Run `earmark adapt` on manifest `records`, each of which names its split."""
    with create_temporary_directory() as directory:
        for split in Split:
            lines = [json.dumps(record) for record in records if record["split"] == split]
            (directory / f"{split}.jsonl").write_text("\n".join(lines))
        output_directory = directory / "adapted"
        usage = time_command(
            directory / "data", "adapt", directory, "--model", CTC_MODEL, "--out", output_directory
        )
        comparison = read_json_model(output_directory / REPORT_FILE_NAME, TrainingReport).comparison
    test_texts = [record["text"] for record in records if record["split"] == Split.TEST]
    return _AdaptationResult(
        before=comparison.baseline_error_rate,
        after=comparison.candidate_error_rate,
        confidence_interval=comparison.confidence_interval,
        outcome=comparison.outcome,
        test_word_count=sum(len(ENGLISH.tokenize_text(text)) for text in test_texts),
        seconds=usage.seconds,
    )


def _create_fastest_recognizer(model: AsrModel) -> Any:
    if not model.candidate_configs:
        return model.recognizer
    return model.recognizer.create_variant(get_fastest_config(model))


def _sample_glossaries(references: Sequence[str]) -> list[Glossary]:
    """Sample glossaries of rare words from `references`, mixed with distractors that are never spoken.

    A word counts as rare if Whisper has no single token for it.
    """
    spoken_words = {word for text in references for word in ENGLISH.tokenize_text(text)}
    vocabulary = AutoTokenizer.from_pretrained(download_checkpoint(WHISPER_MODEL)).get_vocab()
    word_token_ids = {
        token.removeprefix(WORD_START_MARKER): token_id
        for token, token_id in vocabulary.items()
        if token.startswith(WORD_START_MARKER) and token.isalpha()
    }
    rare_words = sorted(
        word for word in spoken_words - set(word_token_ids) if word.isalpha() and len(word) >= MIN_TERM_LENGTH
    )
    infrequent_words = {
        word.lower()
        for word, token_id in word_token_ids.items()
        if token_id >= MIN_DISTRACTOR_TOKEN_ID and word.isascii() and len(word) >= MIN_TERM_LENGTH
    }
    distractors = sorted(infrequent_words - spoken_words)
    return [
        Glossary(
            rng.sample(rare_words, SPOKEN_TERM_COUNT) + rng.sample(distractors, DISTRACTOR_TERM_COUNT),
            ENGLISH,
        )
        for rng in map(random.Random, GLOSSARY_SEEDS)
    ]


def _transcribe_with_glossaries(
    model: AsrModel, clips: Sequence[Waveform], glossaries: Sequence[Glossary | None]
) -> list[list[str]]:
    """Return the hypotheses for each of `glossaries`, running the network only once per batch of `clips`."""
    recognizer = _create_fastest_recognizer(model)
    converted_model = AsrModel.from_recognizer(model.spec, recognizer)
    texts_by_glossary: list[list[str]] = [[] for _ in glossaries]
    for batch in iter_batches(clips, len):
        normalized_batch = [normalize_loudness(clip) for clip in batch]
        if recognizer.supports_hotwords:
            method_name, output = "compute_log_probs", recognizer.compute_log_probs(normalized_batch)
        else:
            method_name, output = "transcribe", recognizer.transcribe(normalized_batch, "en")
        with patch.object(recognizer, method_name, return_value=output):
            for texts, glossary in zip(texts_by_glossary, glossaries, strict=True):
                hypotheses = converted_model.transcribe(batch, FLOAT32_CONFIG, "en", glossary)
                texts.extend(hypothesis.text for hypothesis in hypotheses)
    return texts_by_glossary


def _count_missed_terms(references: Sequence[str], hypotheses: Sequence[str], glossary: Glossary) -> int:
    """Count the occurrences of `glossary` terms in `references` that the matching hypotheses lack."""
    missed_count = 0
    for reference, hypothesis in zip(references, hypotheses, strict=True):
        missing_words = Counter(ENGLISH.tokenize_text(reference)) - Counter(ENGLISH.tokenize_text(hypothesis))
        missed_count += sum(count for word, count in missing_words.items() if word in glossary.terms)
    return missed_count


if __name__ == "__main__":
    run_benchmarks(
        {
            "calls": measure_gain_on_calls,
            "speechocean": measure_gain_on_speechocean,
            "beam_search": measure_beam_search_overhead,
            "lm_training": measure_lm_training_time,
            "glossary": measure_glossary_gain,
        }
    )
