import docx
import pytest

from annotate.corpus.library_query import ProgressFilter, RecordingQuery
from annotate.corpus.recordings import list_recordings
from annotate.corpus.transcripts import load_current_segments
from annotate.jobs.handlers.alignment import list_alignment_models
from earmark.errors import EarmarkError
from earmark.formats.alignment_issues import AlignmentIssue
from earmark.inference import calibration
from earmark.models.base import InferenceConfig
from earmark.transcript import ComputeType
from storage.tables import SegmentStatus
from tests.support.factories import import_files, list_segments, submit_review, write_speech
from tests.support.mocks.fake_ctc import FakeCtcRecognizer

# One for each VAD segment of `audio_path`.
SENTENCES = [
    "the harbor was closed",
    "nobody could remember a colder january",
    "fishing boats waited behind the long wall",
    "spring came very late",
    "children played on the frozen river",
    "markets sold little but onions and bread",
    "then the ice broke up",
    "every sailor hurried down to the quay",
    "by june the whole town had forgotten it",
]
UNRELATED = "please bring five green apples to my kitchen"
EDITED_SENTENCES = [SENTENCES[0], UNRELATED, *SENTENCES[2:4], *SENTENCES[5:]]
EXPECTED_ISSUES = [None, AlignmentIssue.MISMATCH, None, None, AlignmentIssue.MISSING_TEXT, *[None] * 4]


@pytest.fixture
def audio_path(tmp_path):
    return write_speech(tmp_path / "talk.wav", repeat_count=3)


@pytest.fixture
def add_ctc_model(add_fake_model):
    def add_model():
        return add_fake_model(
            "ctc", "a draft", ["xx"], recognizer_class=FakeCtcRecognizer, clip_texts=SENTENCES
        )

    return add_model


def import_script(workspace, audio_path, lines, **spec_fields):
    audio_path.with_suffix(".txt").write_text("\n".join(lines), encoding="utf-8")
    return import_files(workspace, audio_path, language="xx", **spec_fields)


def load_transcript(workspace):
    with workspace.database.read() as session:
        return load_current_segments(session, list_segments(workspace)[0].recording_id)


def test_reviewed_import_sends_only_differences_to_review(workspace, audio_path, add_ctc_model):
    add_ctc_model()
    status = import_script(workspace, audio_path, EDITED_SENTENCES, reviewed=True)
    assert not status.failures
    assert "7 of 9 segments match the speech" in status.warnings[0]
    segments = load_transcript(workspace)
    assert [segment.alignment_issue for segment in segments] == EXPECTED_ISSUES
    assert [segment.status for segment in segments] == [
        SegmentStatus.UNREVIEWED if issue else SegmentStatus.CORRECTED for issue in EXPECTED_ISSUES
    ]
    assert [segment.text for segment in segments] == [*EDITED_SENTENCES[:4], "a draft", *SENTENCES[5:]]
    assert segments[2].words[0].start > segments[2].start  # not spread over the padding

    submit_review(workspace, segments[1].id, SENTENCES[1])
    (recording,) = list_recordings(workspace, RecordingQuery(progress=ProgressFilter.FLAGGED)).recordings
    assert (recording.id, recording.flagged_count) == (status.imported_recording_id, 1)
    status = import_script(workspace, audio_path, EDITED_SENTENCES, reviewed=True)
    assert (status.added_segment_count, status.changed_segment_count) == (0, 0)
    corrected_segment = load_transcript(workspace)[1]
    assert (corrected_segment.text, corrected_segment.alignment_issue) == (SENTENCES[1], None)


def test_model_of_language_is_tried_before_model_that_also_supports_it(workspace):
    assert list_alignment_models(workspace, "en", [])[:2] == ["wav2vec2-english", "khmer"]


def test_corrected_script_resolves_issues(workspace, audio_path, add_ctc_model):
    add_ctc_model()
    import_script(workspace, audio_path, EDITED_SENTENCES, reviewed=True)
    import_script(workspace, audio_path, SENTENCES, reviewed=True)
    assert [
        (segment.text, segment.status, segment.alignment_issue) for segment in list_segments(workspace)
    ] == [(text, SegmentStatus.CORRECTED, None) for text in SENTENCES]


def test_docx_import_gives_drafts_with_speakers(workspace, audio_path, add_ctc_model, run_cli):
    add_ctc_model()
    document = docx.Document()
    for index, sentence in enumerate(SENTENCES):
        document.add_paragraph(f"{['Ann', 'Bo'][index % 2]}: {sentence}")
    document.save(audio_path.with_suffix(".docx"))
    assert run_cli("import", audio_path, "--language", "xx", "--alignment-model", "ctc").exit_code == 0
    assert [(segment.speaker, segment.text, segment.status) for segment in list_segments(workspace)] == [
        (["Ann", "Bo"][index % 2], text, SegmentStatus.UNREVIEWED) for index, text in enumerate(SENTENCES)
    ]


@pytest.mark.parametrize("reviewed", [False, True])
def test_text_is_unreviewed_without_ctc_model_and_aligned_later(
    workspace, audio_path, add_ctc_model, reviewed
):
    status = import_script(workspace, audio_path, EDITED_SENTENCES, reviewed=reviewed)
    assert "no usable CTC model" in status.warnings[0]
    (segment,) = list_segments(workspace)
    assert (segment.text, segment.alignment_issue) == (" ".join(EDITED_SENTENCES), AlignmentIssue.NOT_ALIGNED)
    assert segment.status == SegmentStatus.UNREVIEWED
    add_ctc_model()
    import_script(workspace, audio_path, EDITED_SENTENCES, reviewed=reviewed)
    assert [segment.alignment_issue for segment in list_segments(workspace)] == EXPECTED_ISSUES


def test_untimed_audio_gains_transcript_on_second_import(workspace, audio_path, add_ctc_model):
    add_ctc_model()
    import_files(workspace, audio_path, language="xx")
    import_script(workspace, audio_path, EDITED_SENTENCES)
    segments = list_segments(workspace)
    assert [segment.alignment_issue for segment in segments] == EXPECTED_ISSUES
    assert [segment.text for segment in segments] == [*EDITED_SENTENCES[:4], "a draft", *SENTENCES[5:]]


@pytest.mark.parametrize(
    ("model_name", "line", "cause"),
    [("fake", SENTENCES[0], "not a CTC model"), ("ctc", "ប្រទេសស៊ុយអែត", "outside the model's vocabulary")],
)
def test_unusable_alignment_model_is_an_error_that_keeps_text(
    workspace, audio_path, add_ctc_model, add_fake_model, model_name, line, cause
):
    add_ctc_model()
    add_fake_model()
    status = import_script(workspace, audio_path, [line], alignment_model=model_name)
    assert cause in status.errors[0]
    assert [segment.text for segment in list_segments(workspace)] == [line]


def test_pasted_transcript_needs_one_audio_file(workspace, audio_path, tmp_path, add_ctc_model):
    add_ctc_model()
    spec_fields = {"uploaded": True, "language": "xx", "pasted_transcript": "\r\n".join(SENTENCES)}
    with pytest.raises(EarmarkError, match="exactly one audio file"):
        import_files(workspace, audio_path, write_speech(tmp_path / "other.wav"), **spec_fields)
    import_files(workspace, audio_path, **spec_fields)
    assert [segment.text for segment in list_segments(workspace)] == SENTENCES


def test_alignment_uses_calibrated_compute_type(workspace, audio_path, add_fake_model, monkeypatch):
    monkeypatch.setattr(calibration, "MIN_CALIBRATION_SAMPLES", 0)
    monkeypatch.setattr(calibration, "MIN_CALIBRATION_CHARACTERS", 1)
    int8_recognizer = FakeCtcRecognizer("a draft", clip_texts=SENTENCES)
    variants = {InferenceConfig(ComputeType.INT8): int8_recognizer}
    add_fake_model("ctc", "a draft", ["xx"], recognizer_class=FakeCtcRecognizer, variants=variants)
    status = import_script(workspace, audio_path, SENTENCES, reviewed=True)
    assert "9 of 9 segments match the speech" in status.warnings[0]
    assert int8_recognizer.clip_count == len(SENTENCES)
