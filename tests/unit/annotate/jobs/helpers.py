"""Job builders that several test modules share."""

from annotate.jobs.handlers.transcribe_job import TranscribeJobSpec
from annotate.jobs.repository import create_job


def create_transcribe_job(workspace, audio_path, models=("fake",), language="en"):
    """Store a transcribe job for `audio_path` without starting it, and return its ID."""
    return create_job(workspace, TranscribeJobSpec(paths=[str(audio_path)], models=models, language=language))


def interrupt_after_first_batch(recognizer):
    """Make `recognizer` raise KeyboardInterrupt once, which leaves its job unfinished as a crash would."""

    def interrupt_once():
        if recognizer.clip_lengths:
            recognizer.before_batch = lambda: None
            raise KeyboardInterrupt

    recognizer.before_batch = interrupt_once
