"""Factories for transcripts, and for recordings with given text."""

from earmark.audio.samples import Span, to_samples
from earmark.transcript import Hypothesis, Segment, Word
from tests.support.factories import import_files, list_segments, write_manifest, write_noise


def create_segment(start_seconds, end_seconds, text, speaker=None):
    """Return a transcript segment whose words have equal durations."""
    span = Span(to_samples(start_seconds), to_samples(end_seconds))
    texts = text.split()
    word_samples = span.sample_count // max(1, len(texts))
    words = [
        Word(word, index * word_samples, (index + 1) * word_samples, 1) for index, word in enumerate(texts)
    ]
    return Segment(span, Hypothesis(tuple(words)), speaker)


def import_recording(workspace, directory, name, texts, language="en", speakers=None, **spec_fields):
    """Import a recording `name` with a one-second train segment for each of `texts`; return its segments."""
    known_ids = {segment.id for segment in list_segments(workspace)}
    audio_path = write_noise(directory / name, len(texts), seed=len(known_ids))
    common_columns = {"audio_filepath": name, "duration": 1, "split": "train", "language": language}
    rows = [
        common_columns | {"offset": index, "text": text, "speaker": speakers[index] if speakers else None}
        for index, text in enumerate(texts)
    ]
    status = import_files(workspace, write_manifest(audio_path.with_suffix(".jsonl"), rows), **spec_fields)
    assert not status.failures, status.failures
    return [segment for segment in list_segments(workspace) if segment.id not in known_ids]
