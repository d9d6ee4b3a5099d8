import pytest

from tests.support.factories import create_recording_in_review


@pytest.fixture
def segments(workspace, add_fake_model, tmp_path):
    """Return the three train segments of one recording, each with the draft "one two three four"."""
    add_fake_model()
    return create_recording_in_review(workspace, tmp_path)
