import threading
import zlib
from dataclasses import dataclass, field

import numpy as np
import pytest
import soundfile

from earmark import file_batches
from earmark.audio import vad
from earmark.audio.samples import SAMPLE_RATE, Span
from earmark.audio.spool import SampleSpool
from earmark.checkpoints.catalog import ModelSpec
from earmark.errors import AudioError, ModelError
from earmark.file_batches import SegmentedFileReader
from earmark.inference import batch_queue
from earmark.inference.batch_queue import BatchQueue, SpooledClip
from earmark.inference.model import AsrModel
from earmark.models.base import FLOAT32_CONFIG
from earmark.settings import NO_AUDIO_LIMITS
from earmark.transcript import Hypothesis, Word
from earmark.transcription import EXAMPLE_AUDIO_PATH, transcribe
from earmark.utils.progress import ProgressStage
from tests.support.media import EXAMPLE_WAVEFORM
from tests.support.mocks.fake_recognizer import FakeRecognizer

TIMEOUT_SECONDS = 30


@dataclass
class ChecksumRecognizer(FakeRecognizer):
    """Returns a checksum of each clip's samples."""

    threads: set = field(default_factory=set)

    def transcribe(self, clips, language, glossary=None):
        super().transcribe(clips, language)
        self.threads.add(threading.current_thread())
        return [Hypothesis((Word(str(zlib.crc32(clip)), 0, len(clip), 1.0),)) for clip in clips]


def create_model(device, **options):
    recognizer = ChecksumRecognizer("", device=device, **options)
    return AsrModel(ModelSpec("fake", "fake"), lambda: recognizer)


@pytest.fixture
def long_path(tmp_path, monkeypatch):
    monkeypatch.setattr(vad, "MAX_PENDING_WINDOWS", 1)
    monkeypatch.setattr(vad, "MIN_CHECKPOINT_WINDOWS", 2)
    monkeypatch.setattr(batch_queue, "MAX_GPU_BATCH_SAMPLES", 15 * SAMPLE_RATE)
    soundfile.write(tmp_path / "long.wav", np.resize(EXAMPLE_WAVEFORM, 130 * SAMPLE_RATE), SAMPLE_RATE)
    return tmp_path / "long.wav"


def test_gpu_inference_starts_during_decoding_with_same_result(long_path):
    has_started = threading.Event()
    events = []

    def wait_for_inference(event):
        events.append(event)
        if event.stage is ProgressStage.READING_AUDIO and event.completed > 120 * SAMPLE_RATE:
            assert has_started.wait(TIMEOUT_SECONDS)

    model = create_model("cuda", before_batch=has_started.set)
    transcript = transcribe(long_path, model, on_progress=wait_for_inference)
    assert transcript == transcribe(long_path, create_model("cpu"))
    assert len(model.recognizer.clip_lengths) == len(transcript.segments)
    assert events[-1].completed == events[-1].total == len(transcript.segments)
    assert len(model.recognizer.threads) == 1


def test_gpu_failure_is_raised_to_caller(long_path):
    with pytest.raises(ModelError, match="division by zero"):
        transcribe(long_path, create_model("cuda", before_batch=lambda: 1 / 0))


def test_mispredicted_clips_are_not_used():
    samples = SampleSpool()
    samples.append_block(np.random.default_rng(0).random(200_000, np.float32))
    predicted = [SpooledClip(samples, Span(start, start + 2000)) for start in range(0, 200_000, 2000)]
    clips = [SpooledClip(samples, Span(0, 1900)), *predicted[1:40], *predicted[41:]]
    model = create_model("cuda")
    with BatchQueue(model) as queue:
        queue.prefetch_clips(predicted, FLOAT32_CONFIG)
        (hypotheses,) = queue.transcribe_clips([clips], FLOAT32_CONFIG)
    assert len(model.recognizer.clip_lengths) == len(predicted) + 1
    assert hypotheses == model.transcribe([clip.read_waveform() for clip in clips], FLOAT32_CONFIG)


def test_reader_groups_files_in_order_with_no_prefetch_budget(tmp_path, monkeypatch):
    monkeypatch.setattr(file_batches, "MAX_PREFETCHED_SAMPLES", 0)
    monkeypatch.setattr(file_batches, "MAX_PREFETCHED_FILES", 3)
    paths = [EXAMPLE_AUDIO_PATH, tmp_path / "missing.wav", *[EXAMPLE_AUDIO_PATH] * 5]
    with SegmentedFileReader(paths, NO_AUDIO_LIMITS) as reader:
        group_iterator = reader.iter_groups()
        groups = [next(group_iterator)]
        assert len(list(reader.iter_upcoming_clips())) == 5 * len(groups[0][0].audio.spans)
        groups += group_iterator
    assert [len(group) for group in groups] == [1, 4, 2]
    assert [file.path for group in groups for file in group] == paths
    assert isinstance(groups[1][0].audio, AudioError)
