"""A stream with real weights, an n-gram language model and a glossary."""

import numpy as np
import pytest

import earmark
from benchmarks.harness import compute_wer_percent, list_references, load_waveforms
from earmark.audio.samples import SAMPLE_RATE
from earmark.decoding.language_model import train_language_model
from earmark.formats.table_reader import read_reference_manifest
from earmark.languages.registry import get_language
from earmark.transcription import EXAMPLE_AUDIO_PATH
from tests.support.media import EXAMPLE_WAVEFORM

pytestmark = pytest.mark.network


def test_language_model_and_glossary_each_lower_wer_of_stream(speech_directory):
    entries = read_reference_manifest(speech_directory / "en-harper-valley/manifest.jsonl")
    chunks = [np.pad(waveform, (0, SAMPLE_RATE)) for waveform in load_waveforms(entries[:6])]
    reference = " ".join(list_references(entries[:6]))
    model = earmark.load_model("wav2vec2-english", compute_type="float32")

    def measure_wer(**options):
        updates = earmark.transcribe_stream(chunks, model, "en", provisional=False, **options)
        return compute_wer_percent([reference], [" ".join(update.hypothesis.text for update in updates)])

    greedy_wer = measure_wer()
    assert measure_wer(glossary=["Harper Valley", "National Bank"]) < greedy_wer
    english = get_language("en")
    sentences = [english.tokenize_text(entry.text) for entry in entries[30:]]
    model.recognizer.language_model = train_language_model(sentences, english)
    assert measure_wer() < greedy_wer


def test_whisper_continues_context_without_repeating_it():
    model = earmark.load_model("whisper-tiny", compute_type="float32")
    chunks = [
        np.pad(EXAMPLE_WAVEFORM[: 4 * SAMPLE_RATE], (0, SAMPLE_RATE)),
        EXAMPLE_WAVEFORM[4 * SAMPLE_RATE :],
    ]
    updates = list(earmark.transcribe_stream(chunks, model, "en", provisional=False))
    file_text = earmark.transcribe(EXAMPLE_AUDIO_PATH, model, "en").text
    assert len(updates) > 1
    assert compute_wer_percent([file_text], [" ".join(update.hypothesis.text for update in updates)]) < 20
    for update in updates:
        words = update.hypothesis.words
        assert words[0].start < SAMPLE_RATE
        assert update.span.sample_count - SAMPLE_RATE < words[-1].end <= update.span.sample_count
