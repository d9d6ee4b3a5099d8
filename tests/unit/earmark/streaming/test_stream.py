import tracemalloc
from itertools import pairwise

import numpy as np
import pytest

import earmark
from earmark.audio.samples import SAMPLE_RATE
from earmark.errors import AudioError
from earmark.models.base import InferenceConfig
from earmark.streaming.segmenter import STREAM_VAD_OPTIONS
from earmark.transcript import ComputeType
from tests.support.mocks.fake_recognizer import FakeRecognizer, write_fake_checkpoint
from tests.support.streams import read_example_samples

SAMPLES = read_example_samples()


@pytest.fixture
def model(tmp_path):
    write_fake_checkpoint(tmp_path / "model", "one tashkent three")
    return earmark.load_model(tmp_path / "model")


def split_chunks(samples, chunk_samples):
    return (samples[start : start + chunk_samples] for start in range(0, len(samples), chunk_samples))


def test_final_updates_do_not_depend_on_chunk_size_or_provisional_updates(model):
    updates = list(earmark.transcribe_stream(split_chunks(SAMPLES, 777), model))
    finals = list(earmark.transcribe_stream([SAMPLES / 32768], model, provisional=False))
    assert not updates[0].is_final
    assert updates[-1].is_final
    assert [update for update in updates if update.is_final] == finals
    assert all(first.span.end <= second.span.start for first, second in pairwise(finals))
    assert all(final.span.sample_count <= STREAM_VAD_OPTIONS.max_segment_samples for final in finals)
    file_samples = sum(
        span.sample_count
        for span, _ in earmark.transcribe(earmark.transcription.EXAMPLE_AUDIO_PATH, model).segments
    )
    assert sum(final.span.sample_count for final in finals) == pytest.approx(file_samples, rel=0.05)


def test_glossary_applies_to_every_update(model):
    chunks = split_chunks(SAMPLES[: 3 * SAMPLE_RATE], 4000)
    updates = list(earmark.transcribe_stream(chunks, model, "en", glossary=["Tashkent"]))
    assert {update.is_final for update in updates} == {False, True}
    assert all("Tashkent" in update.hypothesis.text for update in updates)


@pytest.mark.parametrize(
    ("variant", "uses_variant_for_provisional", "uses_variant_for_final"),
    [
        (FakeRecognizer("same", confidence=1), True, True),
        (FakeRecognizer("different", confidence=1), True, False),
        (FakeRecognizer("same", confidence=1, before_batch=lambda: 1 / 0), False, False),
    ],
)
def test_uncalibrated_model_stores_text_of_fast_type_only_if_it_matches_float32(
    tmp_path, variant, uses_variant_for_provisional, uses_variant_for_final
):
    write_fake_checkpoint(tmp_path / "model", "same", variants={InferenceConfig(ComputeType.INT8): variant})
    model = earmark.load_model(tmp_path / "model")
    updates = earmark.transcribe_stream(split_chunks(SAMPLES[: 2 * SAMPLE_RATE], 4000), model)
    assert {(update.is_final, update.hypothesis.words[0].confidence == 1) for update in updates} == {
        (False, uses_variant_for_provisional),
        (True, uses_variant_for_final),
    }


def test_memory_does_not_grow_with_speech_or_silence(model):
    memory_bytes = []

    def iter_chunks():
        for _ in range(3):
            yield from split_chunks(np.pad(SAMPLES, (0, 5 * SAMPLE_RATE)), SAMPLE_RATE)
            memory_bytes.append(tracemalloc.get_traced_memory()[0])

    tracemalloc.start()
    try:
        assert sum(1 for _ in earmark.transcribe_stream(iter_chunks(), model, provisional=False)) >= 3
    finally:
        tracemalloc.stop()
    assert memory_bytes[-1] - memory_bytes[0] < SAMPLES.nbytes


@pytest.mark.parametrize("chunk", [np.zeros((9, 2)), np.zeros(9, np.int32), np.full(9, np.nan), b"bytes"])
def test_invalid_chunk_is_refused(model, chunk):
    with pytest.raises(AudioError, match="A chunk"):
        list(earmark.transcribe_stream([chunk], model))


def test_empty_stream_yields_nothing(model):
    assert not list(earmark.transcribe_stream([np.zeros(0)], model))
