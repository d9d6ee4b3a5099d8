"""Forced alignment of joined clips with an edited transcript: `python -m benchmarks.alignment`.

Each clip is one sentence, trimmed to its speech plus CLIP_MARGIN_SAMPLES, so the joins are the true
boundaries. The thresholds were tuned on the `dev` parts only.
"""

import random
import time
import tracemalloc
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import accumulate, batched, pairwise

import numpy as np
from rapidfuzz.distance import Levenshtein

from benchmarks.harness import Results, load_waveforms, read_utterances, run_benchmarks
from benchmarks.timing import get_fastest_config
from earmark.alignment.aligner import AlignedSegment, align_script
from earmark.alignment.alphabet import FIRST_LETTER_ID, Alphabet
from earmark.alignment.emissions import ClipEmissions, Emissions
from earmark.alignment.inference import compute_clip_emissions, create_alphabet
from earmark.alignment.script import parse_script
from earmark.alignment.word_times import transfer_word_times
from earmark.audio.samples import Span, Waveform, to_samples, to_seconds
from earmark.audio.segmentation import VadOptions, find_speech_segments
from earmark.inference.model import load_model
from earmark.languages.registry import get_language
from earmark.models.base import FLOAT32_CONFIG

MODEL_NAME = "wav2vec2-english"
READ_DATASET = "en-librispeech-other"
ACCENTED_DATASET = "en-speechocean"
NOISY_SNR_DECIBELS = 7  # at which the model is weak
MAX_CLIP_COUNT = 100
CLIP_MARGIN_SAMPLES = to_samples(0.15)
TOLERANCE_SAMPLES = to_samples(0.3)
EDITED_FRACTION = 0.1
PARAPHRASED_WORD_COUNT = 3
SEED_COUNT = 20
WORD_TIMES_CLIP_STRIDE = 14
SCALING_MINUTES = (20, 60, 180)
SENTENCE_EDITS = ("omitted", "replaced", "added")


@dataclass(frozen=True)
class JoinedRecording:
    """The model's output for joined clips, with the text and the true span of each clip."""

    texts: list[str]
    spans: list[Span]
    unspoken_texts: list[str]
    alphabet: Alphabet
    clips: list[ClipEmissions]


@dataclass(frozen=True)
class ScriptLine:
    """A line of an edited transcript. `span` is None if the line is not spoken."""

    text: str
    span: Span | None
    is_correct: bool
    changed_words: range | None = None  # of a paraphrase; a long sentence's other segments are correct


@cache
def build_recording(dataset_name: str, is_test: bool, snr_decibels: float | None = None) -> JoinedRecording:
    """Join the clips of every second speaker of `dataset_name`, and run the model as an import does."""
    utterances = read_utterances(dataset_name)
    speakers = sorted({entry.speaker or "" for entry in utterances})[int(is_test) :: 2]
    entries = [entry for entry in utterances if entry.speaker in speakers]
    entries = entries[:: max(1, len(entries) // MAX_CLIP_COUNT)][:MAX_CLIP_COUNT]
    waveforms = []
    for waveform in load_waveforms(entries):
        speech = find_speech_segments([waveform], VadOptions(speech_pad_samples=CLIP_MARGIN_SAMPLES))
        waveforms.append(waveform[speech[0].start : speech[-1].end])
    if snr_decibels is not None:
        waveforms = [add_noise(waveform, snr_decibels, seed) for seed, waveform in enumerate(waveforms)]
    audio = np.concatenate(waveforms)
    model = load_model(MODEL_NAME)
    alphabet = create_alphabet(model, get_language("en"))
    clips = []
    for spans in batched(find_speech_segments([audio]), 4):
        waveforms = [audio[start:end] for start, end in spans]
        clips += compute_clip_emissions(model, alphabet, waveforms, spans, get_fastest_config(model))
    texts = [entry.text or "" for entry in entries]
    return JoinedRecording(
        texts,
        [Span(*bounds) for bounds in pairwise(accumulate(map(len, waveforms), initial=0))],
        [entry.text for entry in utterances if entry.text and entry.text not in texts],
        alphabet,
        clips,
    )


def add_noise(waveform: Waveform, snr_decibels: float, seed: int) -> Waveform:
    """Return `waveform` with white noise at a signal-to-noise ratio of `snr_decibels`."""
    noise = np.random.default_rng(seed).normal(0, waveform.std() / 10 ** (snr_decibels / 20), len(waveform))
    return (waveform + noise).astype(np.float32)


def edit_script(recording: JoinedRecording, edits: Sequence[str], seed: int) -> list[ScriptLine]:
    """Apply one of `edits` to each of a random EDITED_FRACTION of the sentences."""
    generator = random.Random(seed)
    edited_indices = generator.sample(
        range(len(recording.texts)), round(EDITED_FRACTION * len(recording.texts))
    )
    lines = []
    for index, (text, span) in enumerate(zip(recording.texts, recording.spans, strict=True)):
        edit = generator.choice(edits) if index in edited_indices else None
        other_text = generator.choice(recording.unspoken_texts)
        if edit is None:
            lines.append(ScriptLine(text, span, is_correct=True))
        elif edit == "omitted":
            lines.append(ScriptLine("", span, is_correct=False))
        elif edit == "replaced":
            lines.append(ScriptLine(other_text, span, is_correct=False))
        elif edit == "added":
            lines += [ScriptLine(other_text, None, is_correct=False), ScriptLine(text, span, is_correct=True)]
        else:
            words = text.split()
            start = generator.randrange(max(1, len(words) - PARAPHRASED_WORD_COUNT + 1))
            words[start : start + PARAPHRASED_WORD_COUNT] = other_text.split()[-PARAPHRASED_WORD_COUNT:]
            lines.append(
                ScriptLine(" ".join(words), span, False, range(start, start + PARAPHRASED_WORD_COUNT))
            )
    return lines


def count_outcomes(lines: Sequence[ScriptLine], segments: Sequence[AlignedSegment]) -> Counter[str]:
    """Count the accurate boundaries of the correct `lines`, and the lines that `segments` mark reviewed."""
    word_segments = [segment for segment in segments for _ in segment.words]
    reviewed_segments = [segment for segment in segments if segment.issue is None]
    offsets = list(accumulate((len(line.text.split()) for line in lines), initial=0))
    assert offsets[-1] == len(word_segments), "text was lost"
    counts: Counter[str] = Counter()
    for line, (first, last) in zip(lines, pairwise(offsets), strict=True):
        is_reviewed = [segment.issue is None for segment in word_segments[first:last]]
        if line.is_correct and line.span:
            errors = (
                word_segments[first].span.start - line.span.start,
                word_segments[last - 1].span.end - line.span.end,
            )
            counts["correct"] += 1
            counts["correct_reviewed"] += all(is_reviewed)
            counts["accurate_boundaries"] += sum(abs(error) <= TOLERANCE_SAMPLES for error in errors)
            continue
        counts["wrong"] += 1
        if line.changed_words:
            is_reviewed = is_reviewed[line.changed_words.start : line.changed_words.stop]
        # Omitted speech is wrongly reviewed if a reviewed segment reaches into it.
        counts["wrong_reviewed"] += any(is_reviewed) or (
            line.span is not None
            and not line.text
            and any(
                min(span.end, line.span.end) - max(span.start, line.span.start)
                > CLIP_MARGIN_SAMPLES + TOLERANCE_SAMPLES
                for span in (segment.span for segment in reviewed_segments)
            )
        )
    return counts


def measure_edits(recording: JoinedRecording, edits: Sequence[str], seed_count: int = SEED_COUNT) -> Results:
    """Align `seed_count` edited transcripts of `recording`, and pool the outcomes."""
    emissions = Emissions(recording.clips)
    counts: Counter[str] = Counter()
    for seed in range(seed_count):
        lines = edit_script(recording, edits, seed)
        words = parse_script("\n".join(line.text for line in lines), recording.alphabet)
        counts += count_outcomes(lines, align_script(words, emissions, recording.spans[-1].end))
    return {
        "boundaries_within_0.3_s_percent": round(50 * counts["accurate_boundaries"] / counts["correct"], 1),
        "correct_sentences_reviewed_percent": round(100 * counts["correct_reviewed"] / counts["correct"], 1),
        "wrong_passages": counts["wrong"],
        "wrong_passages_reviewed": counts["wrong_reviewed"],
    }


def measure_accuracy(dataset_name: str, is_test: bool, snr_decibels: float | None = None) -> Results:
    """Measure whole-sentence edits, and separately paraphrases, on one half of `dataset_name`."""
    recording = build_recording(dataset_name, is_test, snr_decibels)
    emissions = Emissions(recording.clips)
    reference_ids = recording.alphabet.encode_text(" ".join(recording.texts))
    edit_count = Levenshtein.distance(reference_ids, emissions.best_ids[emissions.letter_frames].tolist())
    return {
        "model_cer_percent": round(100 * edit_count / len(reference_ids), 1),
        "sentences": len(recording.texts),
        "minutes": round(to_seconds(recording.spans[-1].end) / 60, 1),
        "omitted_replaced_or_added": measure_edits(recording, SENTENCE_EDITS),
        "paraphrased": measure_edits(recording, ["paraphrased"]),
    }


def measure_word_times() -> Results:
    """Compare the times that corrected words take from a draft with those of forced alignment."""
    model = load_model(MODEL_NAME)
    alphabet = create_alphabet(model, get_language("en"))
    entries = read_utterances(ACCENTED_DATASET)[::WORD_TIMES_CLIP_STRIDE]
    errors: dict[str, list[int]] = {"from_draft": [], "spread_evenly": []}
    for entry, waveform in zip(entries, load_waveforms(entries), strict=True):
        span = Span(0, len(waveform))
        (draft,) = model.transcribe([waveform], FLOAT32_CONFIG, "en")
        emissions = Emissions(compute_clip_emissions(model, alphabet, [waveform], [span]))
        segments = align_script(parse_script(entry.text or "", alphabet), emissions, span.end)
        aligned_words = [word for segment in segments for word in segment.words]
        for method, source_words in (("from_draft", draft.words), ("spread_evenly", ())):
            words = transfer_word_times(entry.text or "", source_words, span)
            for word, aligned_word in zip(words, aligned_words, strict=True):
                if word.text not in draft.text.split() and aligned_word.confidence > 0:
                    errors[method] += [abs(word.start - aligned_word.start), abs(word.end - aligned_word.end)]
    return {
        method: {
            "changed_words": len(values) // 2,
            "median_error_seconds": round(to_seconds(float(np.median(values))), 2),
            "within_0.3_s_percent": round(100 * float(np.mean(np.array(values) <= TOLERANCE_SAMPLES)), 1),
        }
        for method, values in errors.items()
    }


def measure_scaling() -> Results:
    """Measure the search alone on tiled emissions. Each tile permutes the letters, so no text repeats."""
    recording = build_recording(READ_DATASET, True, None)
    tile_samples = recording.spans[-1].end
    results = {}
    for minutes in SCALING_MINUTES:
        tile_count = round(to_samples(60 * minutes) / tile_samples)
        clips = []
        words = []
        for tile in range(tile_count):
            new_ids = np.arange(recording.alphabet.size)
            np.random.default_rng(tile).shuffle(new_ids[FIRST_LETTER_ID:])
            for margins, bounds in recording.clips:
                clips.append(ClipEmissions(margins[:, np.argsort(new_ids)], bounds + tile * tile_samples))
            script = "\n".join(line.text for line in edit_script(recording, SENTENCE_EDITS, tile))
            for word in parse_script(script, recording.alphabet):
                words.append(replace(word, token_ids=new_ids[word.token_ids].tolist()))
        start_seconds = time.process_time()
        segments = align_script(words, Emissions(clips), tile_count * tile_samples)
        cpu_seconds = time.process_time() - start_seconds
        tracemalloc.start()  # in a second run, because tracing slows it
        align_script(words, Emissions(clips), tile_count * tile_samples)
        peak_bytes = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        results[f"{to_seconds(tile_count * tile_samples) / 60:.0f} min"] = {
            "cpu_seconds": round(cpu_seconds, 1),
            "peak_mb": round(peak_bytes / 1e6),
            "reviewed_percent": round(100 * sum(not segment.issue for segment in segments) / len(segments)),
        }
    return results


if __name__ == "__main__":
    run_benchmarks(
        {
            "read-dev": partial(measure_accuracy, READ_DATASET, is_test=False),
            "read-test": partial(measure_accuracy, READ_DATASET, is_test=True),
            "accented-dev": partial(measure_accuracy, ACCENTED_DATASET, is_test=False),
            "accented-test": partial(measure_accuracy, ACCENTED_DATASET, is_test=True),
            "noisy-dev": partial(measure_accuracy, READ_DATASET, False, NOISY_SNR_DECIBELS),
            "noisy-test": partial(measure_accuracy, READ_DATASET, True, NOISY_SNR_DECIBELS),
            "word-times": measure_word_times,
            "scaling": measure_scaling,
        }
    )
