"""Diarization accuracy and speed: `python -m benchmarks.diarization`.

The embedding model is EARMARK_SPEAKER_MODEL if that is set, and otherwise Resemblyzer's GE2E encoder.
The parts named `dev` selected the clustering method; the parts named `test` did not.
"""

import random
import time
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial
from itertools import permutations
from pathlib import Path

import numpy as np

from benchmarks.ge2e_encoder import get_ge2e_encoder_path
from benchmarks.harness import (
    Results,
    get_long_call_path,
    load_waveforms,
    read_manifest_records,
    read_utterances,
    run_benchmarks,
)
from earmark.audio.samples import Span, Waveform, iter_clips, to_samples, to_seconds
from earmark.audio.segmentation import find_speech_segments
from earmark.audio.source import open_audio
from earmark.diarization.diarizer import Diarizer
from earmark.diarization.turns import Turn
from earmark.settings import NO_AUDIO_LIMITS, Settings

PARTS = ("dev", "test")
CALL_GREETING = "hello this is harper"  # the agent's first words in every call
CALL_MARGIN_SAMPLES = to_samples(0.3)
MIN_SECOND_SPEAKER_SAMPLES = to_samples(0.3)  # the reference times are no more precise than this
CONVERSATION_COUNT = 20
CLIPS_PER_SPEAKER = 3


@dataclass(frozen=True)
class ReferenceTurn:
    """An utterance of a call, as its manifest gives it."""

    span: Span
    speaker: str
    word_count: int


@cache
def load_diarizer() -> Diarizer:
    """Load the models once for all parts."""
    return Diarizer(get_speaker_model())


def get_speaker_model() -> str:
    """Return the name or path of the embedding model."""
    return Settings().speaker_model or str(get_ge2e_encoder_path())


def read_waveform(path: Path) -> Waveform:
    """Decode the whole file at `path`."""
    return np.concatenate(list(open_audio(path, NO_AUDIO_LIMITS).iter_blocks()))


def diarize_waveform(waveform: Waveform) -> tuple[list[Span], list[Turn]]:
    """Return the speech spans of `waveform` and their turns, with no speaker count given."""
    spans = find_speech_segments([waveform])
    turns_by_span = load_diarizer().find_turns(spans, lambda: iter_clips([waveform], spans))
    return spans, [turn for turns in turns_by_span for turn in turns]


def iter_calls(part: str) -> Iterator[tuple[Waveform, list[ReferenceTurn]]]:
    """Yield the six calls of the file of `part`, each with reference times from its own start."""
    record = read_manifest_records("en-long-calls")[PARTS.index(part)]
    waveform = read_waveform(Path(record["audio_filepath"]))
    calls: list[list[ReferenceTurn]] = []
    for segment in record["segments"]:
        speakers = {turn.speaker for turn in calls[-1]} if calls else set()
        is_third_speaker = len(speakers | {segment["speaker"]}) > 2
        if not calls or is_third_speaker or (len(speakers) == 2 and CALL_GREETING in segment["text"]):
            calls.append([])
        span = Span(to_samples(segment["start"]), to_samples(segment["end"]))
        calls[-1].append(ReferenceTurn(span, segment["speaker"], len(segment["text"].split())))
    for call in calls:
        start = max(0, call[0].span.start - CALL_MARGIN_SAMPLES)
        end = max(turn.span.end for turn in call) + CALL_MARGIN_SAMPLES
        yield (
            waveform[start:end],
            [
                ReferenceTurn(
                    Span(turn.span.start - start, turn.span.end - start), turn.speaker, turn.word_count
                )
                for turn in call
            ],
        )


def iter_conversations(part: str) -> Iterator[tuple[Waveform, int]]:
    """Yield conversations of 2 to 5 readers, with their count. The two parts have no reader in common."""
    entries = read_utterances("en-librispeech-other")
    readers = sorted({str(entry.speaker) for entry in entries})[PARTS.index(part) :: len(PARTS)]
    entries = [entry for entry in entries if entry.speaker in readers]
    clips_by_reader = defaultdict(list)
    for entry, waveform in zip(entries, load_waveforms(entries), strict=True):
        clips_by_reader[entry.speaker].append(waveform)
    rng = random.Random(0)
    for index in range(CONVERSATION_COUNT):
        speaker_count = 2 + index % 4
        clips = [
            clip
            for reader in rng.sample(readers, speaker_count)
            for clip in rng.sample(clips_by_reader[reader], CLIPS_PER_SPEAKER)
        ]
        rng.shuffle(clips)
        yield np.concatenate(clips), speaker_count


def count_correct_words(references: Sequence[ReferenceTurn], turns: Sequence[Turn]) -> int:
    """Count the words with the right speaker under the best one-to-one mapping of labels.

    The references have no word times, so words are spaced evenly, and each takes the nearest turn's label.
    """
    counts: Counter[tuple[str, int | None]] = Counter()
    for reference in references:
        for position in np.linspace(*reference.span, 2 * reference.word_count + 1)[1::2]:
            distances = [max(turn.span.start - position, position - turn.span.end) for turn in turns]
            counts[reference.speaker, turns[int(np.argmin(distances))].speaker_index] += 1
    speakers = sorted({reference.speaker for reference in references})
    return max(
        sum(counts[pair] for pair in zip(speakers, labels, strict=True))
        for labels in permutations(range(len(speakers) + len(turns)), len(speakers))
    )


def is_mixed(span: Span, references: Sequence[ReferenceTurn]) -> bool:
    """Return whether two speakers each speak for MIN_SECOND_SPEAKER_SAMPLES or more within `span`."""
    sample_counts: Counter[str] = Counter()
    for reference in references:
        shared_samples = min(span.end, reference.span.end) - max(span.start, reference.span.start)
        sample_counts[reference.speaker] += max(0, shared_samples)
    return sum(count >= MIN_SECOND_SPEAKER_SAMPLES for count in sample_counts.values()) > 1


def measure_calls(part: str) -> Results:
    """Measure the words with the right speaker, and the segments that hold two speakers."""
    totals: Counter[str] = Counter()
    speaker_counts = []
    for waveform, references in iter_calls(part):
        spans, turns = diarize_waveform(waveform)
        speaker_counts.append(len({turn.speaker_index for turn in turns}))
        totals.update(
            words=sum(reference.word_count for reference in references),
            correct_words=count_correct_words(references, turns),
            segments_before=len(spans),
            mixed_segments_before=sum(is_mixed(span, references) for span in spans),
            segments=len(turns),
            overlap_segments=sum(turn.has_overlap for turn in turns),
            mixed_segments=sum(is_mixed(turn.span, references) for turn in turns if not turn.has_overlap),
        )
    return {
        "speaker_model": get_speaker_model(),
        "correct_word_percent": round(100 * totals["correct_words"] / totals["words"], 1),
        "mixed_segment_percent": round(100 * totals["mixed_segments"] / totals["segments"], 1),
        "speaker_counts": speaker_counts,
        **totals,
    }


def measure_speaker_counts(part: str) -> Results:
    """Measure how often the number of speakers is found."""
    counts = [
        (expected_count, len({turn.speaker_index for turn in diarize_waveform(waveform)[1]}))
        for waveform, expected_count in iter_conversations(part)
    ]
    return {
        "speaker_model": get_speaker_model(),
        "conversations": len(counts),
        "correct_counts": sum(expected == found for expected, found in counts),
        "errors": [f"{found} for {expected}" for expected, found in counts if expected != found],
    }


def measure_speed() -> Results:
    """Measure RTFx with VAD, on calls with long pauses and on continuous speech, after loading the models."""
    load_diarizer()
    results: Results = {"speaker_model": get_speaker_model()}
    waveforms = {
        "calls_rtfx": read_waveform(get_long_call_path()),
        "read_speech_rtfx": np.concatenate(load_waveforms(read_utterances("en-librispeech-other")[::3])),
    }
    for name, waveform in waveforms.items():
        start_time = time.perf_counter()
        diarize_waveform(waveform)
        results[name] = round(to_seconds(len(waveform)) / (time.perf_counter() - start_time))
    return results


if __name__ == "__main__":
    run_benchmarks(
        {f"calls-{part}": partial(measure_calls, part) for part in PARTS}
        | {f"count-{part}": partial(measure_speaker_counts, part) for part in PARTS}
        | {"speed": measure_speed}
    )
