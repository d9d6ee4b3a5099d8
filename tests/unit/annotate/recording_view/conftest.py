import pytest

from tests.support.calls import create_call_channels, write_channels
from tests.support.factories import create_recording_in_review, list_segments, transcribe_file


@pytest.fixture
def segments(workspace, add_fake_model, tmp_path):
    add_fake_model()
    return create_recording_in_review(workspace, tmp_path, repeat_count=2)


@pytest.fixture
def call_segments(workspace, add_fake_model, tmp_path):
    """Return the segments of a two-channel call that has been transcribed, but not sent to review."""
    add_fake_model()
    transcribe_file(workspace, write_channels(tmp_path / "call.wav", create_call_channels()), models=["fake"])
    return list_segments(workspace)
