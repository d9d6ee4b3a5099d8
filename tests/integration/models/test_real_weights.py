"""Real checkpoints of two families, on real speech."""

import numpy as np
import pytest
import soundfile

from earmark.audio.samples import SAMPLE_RATE, to_samples, to_seconds
from earmark.evaluation.metrics import compute_edit_distance
from earmark.formats.table_reader import read_reference_manifest
from earmark.languages.registry import get_language
from earmark.models.base import FLOAT32_CONFIG
from earmark.models.whisper.alignment import iter_word_token_ranges
from earmark.models.whisper.decoder import CachedDecoder
from earmark.transcript import ComputeType
from earmark.transcription import transcribe
from tests.support.media import MEDIA_WRITERS
from tests.support.models.checkpoints import transcribe_with_transformers

pytestmark = pytest.mark.network
for_both_families = pytest.mark.parametrize("name", ["whisper-tiny", "wav2vec2-english"])


@pytest.fixture
def sentence_waveform(speech_directory):
    path = speech_directory / "en-librispeech-other/audio/1688-142285-0002.flac"
    return soundfile.read(path, dtype="float32")[0]


@for_both_families
def test_float32_matches_plain_transformers(get_bundled_model, speech_directory, name):
    entries = read_reference_manifest(speech_directory / "en-librispeech-other/manifest.jsonl")[1::40]
    clips = [soundfile.read(entry.audio_path, dtype="float32")[0] for entry in entries]
    model = get_bundled_model(name)
    hypotheses = model.transcribe(clips, model.create_explicit_config(ComputeType.FLOAT32), "en")
    expected_texts = [text.strip() for text in transcribe_with_transformers(name, clips)]
    assert [hypothesis.text for hypothesis in hypotheses] == expected_texts


@for_both_families
def test_known_word_covers_known_time(get_bundled_model, speech_directory, name):
    path = speech_directory / "en-librispeech-other/audio/1688-142285-0001.flac"
    transcript = transcribe(path, get_bundled_model(name), "en")
    words = [(span.start, word) for span, hypothesis in transcript.segments for word in hypothesis.words]
    ((offset, surname),) = [(offset, word) for offset, word in words if "thornton" in word.text.lower()]
    assert 8.9 < to_seconds(offset + surname.start) < 9.4 < to_seconds(offset + surname.end) < 10
    assert all(0 < word.confidence <= 1 and word.start <= word.end for _, word in words)


def test_every_file_format_gives_same_text(get_bundled_model, sentence_waveform, tmp_path):
    soundfile.write(tmp_path / "clean.wav", sentence_waveform, SAMPLE_RATE)
    for file_name, write_file in MEDIA_WRITERS.items():
        write_file(tmp_path / file_name, sentence_waveform)
    model = get_bundled_model("wav2vec2-english")
    texts = {path.name: transcribe(path, model).text for path in tmp_path.iterdir() if path.is_file()}
    assert texts["clean.wav"]
    assert texts == dict.fromkeys(texts, texts["clean.wav"])


@pytest.mark.parametrize("noise_rms", [0, 1e-3])
def test_silence_and_faint_noise_give_no_segments(get_bundled_model, tmp_path, noise_rms):
    noise = np.random.default_rng(0).normal(0, noise_rms, 10 * SAMPLE_RATE)
    soundfile.write(tmp_path / "noise.wav", noise, SAMPLE_RATE)
    assert transcribe(tmp_path / "noise.wav", get_bundled_model("whisper-tiny"), "en").segments == []


@for_both_families
def test_very_short_clips_do_not_crash(get_bundled_model, example_clip, name):
    short_clips = [example_clip[20_000 : 20_000 + sample_count] for sample_count in (1, 160, 399, 1600)]
    hypotheses = get_bundled_model(name).transcribe([*short_clips, example_clip], FLOAT32_CONFIG, "en")
    assert [hypothesis.text for hypothesis in hypotheses[:3]] == ["", "", ""]
    assert hypotheses[-1].text


@pytest.mark.parametrize("pause_seconds", [0, 1.5])
def test_repeated_sentence_is_transcribed_each_time(
    get_bundled_model, sentence_waveform, tmp_path, pause_seconds
):
    model = get_bundled_model("wav2vec2-english")
    sentence = model.transcribe([sentence_waveform], FLOAT32_CONFIG)[0].text
    repeated_waveform = np.tile(np.pad(sentence_waveform, (0, to_samples(pause_seconds))), 20)
    soundfile.write(tmp_path / "repeated.wav", repeated_waveform, SAMPLE_RATE)
    text = transcribe(tmp_path / "repeated.wav", model).text
    edit_count, word_count = compute_edit_distance(" ".join([sentence] * 20), text, get_language("en"))
    assert edit_count <= word_count / 50


def test_repetition_loop_is_stopped_and_flagged(
    get_bundled_model, example_waveform, example_clip, monkeypatch
):
    recognizer = get_bundled_model("whisper-tiny").recognizer
    loop_tokens = recognizer.tokenizer.encode(" so it goes", add_special_tokens=False)
    predict_next_token = CachedDecoder.predict_next_token
    step_count = 0

    def force_loop_in_first_row(decoder, tokens):
        nonlocal step_count
        logits, attention = predict_next_token(decoder, tokens)
        logits[0, loop_tokens[step_count % len(loop_tokens)]] = 1e4
        step_count += 1
        return logits, attention

    monkeypatch.setattr(CachedDecoder, "predict_next_token", force_loop_in_first_row)
    looping, normal = recognizer.transcribe([example_waveform, example_clip], "en")
    assert (looping.text, looping.has_repetition, looping.confidence) == ("so it goes", True, 0)
    assert step_count < 50
    assert normal.text
    assert not normal.has_repetition


def test_characters_that_span_tokens_stay_whole(get_bundled_model):
    tokenizer = get_bundled_model("whisper-tiny").recognizer.tokenizer
    text = "ڕۆژ گوڵ دڵێ"
    tokens = tokenizer.encode(f" {text}", add_special_tokens=False)
    for end in range(1, len(tokens) + 1):
        decoded = " ".join(word for word, _, _ in iter_word_token_ranges(tokenizer, tokens[:end]))
        assert text.startswith(decoded)
    assert decoded == text
