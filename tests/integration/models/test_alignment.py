import pytest

from earmark.formats.alignment_issues import AlignmentIssue
from storage.tables import SegmentStatus
from tests.support.factories import import_files, list_segments, write_speech
from tests.support.models.base_models import write_mms_checkpoint

SCRIPT = "The harbor was closed for most of the winter. Nobody could remember a colder January."


@pytest.mark.parametrize("family", ["gigaam", "mms"])
def test_random_weights_confirm_nothing_and_lose_no_text(
    workspace, tmp_path, create_gigaam_checkpoint, add_fake_model, family
):
    add_fake_model()
    model_path = (
        create_gigaam_checkpoint("tiny") if family == "gigaam" else write_mms_checkpoint(tmp_path / "mms")
    )
    audio_path = write_speech(tmp_path / "talk.wav", repeat_count=3)
    audio_path.with_suffix(".txt").write_text(SCRIPT)
    status = import_files(
        workspace, audio_path, language="fr", models=["fake"], alignment_model=str(model_path), reviewed=True
    )
    assert not status.failures
    assert "was aligned by" in status.warnings[0]
    segments = list_segments(workspace)
    assert {segment.status for segment in segments} == {SegmentStatus.UNREVIEWED}
    texts = [segment.text for segment in segments if segment.alignment_issue != AlignmentIssue.MISSING_TEXT]
    assert " ".join(texts) == SCRIPT
