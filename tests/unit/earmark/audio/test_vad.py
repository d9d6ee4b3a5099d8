import numpy as np
import onnxruntime
import pytest

from earmark.audio import vad
from earmark.audio.samples import split_frames
from earmark.audio.silero import CONTEXT_SAMPLES, LSTM_STATE_SHAPE, SileroVad, read_silero_model
from earmark.audio.vad import WINDOW_SAMPLES, VoiceActivityDetector, compute_speech_probabilities
from tests.support.media import EXAMPLE_WAVEFORM

WAVEFORM = np.resize(EXAMPLE_WAVEFORM, 7 * WINDOW_SAMPLES + 1000)


def test_rewritten_model_equals_published_model():
    frames = split_frames(EXAMPLE_WAVEFORM)
    contexts = np.vstack([np.zeros(CONTEXT_SAMPLES, np.float32), frames[:-1, -CONTEXT_SAMPLES:]])
    state = np.zeros(LSTM_STATE_SHAPE, np.float32)
    inputs = {"input": np.hstack([contexts, frames]), "h": state, "c": state}
    (expected,) = onnxruntime.InferenceSession(read_silero_model()).run(["speech_probs"], inputs)
    detector = SileroVad()
    actual = np.concatenate([detector.predict_frames(part) for part in np.array_split(frames, 3)])
    np.testing.assert_allclose(actual, np.ravel(expected), atol=1e-4)


@pytest.mark.parametrize(("core_count", "block_count"), [(1, 1), (8, 23)])
def test_threads_give_sequential_result(monkeypatch, core_count, block_count):
    windows = np.split(WAVEFORM, np.arange(1, 7) * WINDOW_SAMPLES)
    detector = SileroVad()
    expected = [detector.predict_frames(vad._normalize_window(window).frames) for window in windows]
    monkeypatch.setattr(vad, "count_available_cores", lambda: core_count)
    activity = compute_speech_probabilities(np.array_split(WAVEFORM, block_count))
    np.testing.assert_array_equal(activity.speech_probabilities, np.concatenate(expected))
    assert activity.sample_count == len(WAVEFORM)


def test_checkpoints_are_prefixes_of_result(monkeypatch):
    monkeypatch.setattr(vad, "MAX_PENDING_WINDOWS", 1)
    monkeypatch.setattr(vad, "MIN_CHECKPOINT_WINDOWS", 2)
    checkpoints = []
    with VoiceActivityDetector(checkpoints.append) as detector:
        detector.add_block(WAVEFORM)
        probabilities = detector.finish_recording().speech_probabilities
    assert [checkpoint.sample_count // WINDOW_SAMPLES for checkpoint in checkpoints] == [2, 4]
    np.testing.assert_array_equal(checkpoints[1].speech_probabilities, probabilities[:1024])
