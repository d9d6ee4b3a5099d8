import pytest
from sqlalchemy import delete

from annotate.corpus.segments import create_segment, get_recording
from annotate.recording_view.insertion import add_segment
from earmark.audio.samples import Span, to_samples
from earmark.errors import EarmarkError
from storage.tables import Segment, SegmentStatus
from tests.support.factories import list_segments


def to_span(start_seconds, end_seconds):
    return Span(to_samples(start_seconds), to_samples(end_seconds))


@pytest.fixture
def create_layout(workspace, segments):
    """Return a function that replaces the segments with (start s, end s, split, status) rows."""
    recording_id = segments[0].recording_id

    def replace_segments(*rows):
        with workspace.database.write() as session:
            session.execute(delete(Segment))
            recording = get_recording(session, recording_id)
            for start, end, split, status in rows:
                span = to_span(start, end)
                session.add(create_segment(recording, span, split=split, status=SegmentStatus(status)))
        return recording_id

    return replace_segments


def add_and_load_segment(workspace, recording_id, span):
    segment_id = add_segment(workspace, recording_id, span)
    return next(segment for segment in list_segments(workspace) if segment.id == segment_id)


@pytest.mark.parametrize(
    ("seconds", "expected_split"), [((2, 3), "train"), ((8, 9), "test"), ((3, 5), "dev")]
)
def test_split_is_that_of_earlier_use_or_else_of_nearest_segment(
    workspace, create_layout, seconds, expected_split
):
    recording_id = create_layout((0, 2, "train", "new"), (4, 5, "dev", "retired"), (10, 12, "test", "new"))
    segment = add_and_load_segment(workspace, recording_id, to_span(*seconds))
    assert (segment.split, segment.status, segment.text) == (expected_split, "new", "")


def test_first_segment_is_assigned_split(workspace, create_layout):
    segment = add_and_load_segment(workspace, create_layout(), to_span(1, 3))
    assert segment.split is not None
    assert segment.status == "new"


@pytest.mark.parametrize(
    ("seconds", "message"),
    [
        ((1, 3), "already belongs"),
        ((3, 3.1), "not 0.1 s"),
        ((-1, 0), "outside its recording"),
        ((4, 6), "dev and test splits"),
    ],
)
def test_invalid_span_adds_nothing(workspace, create_layout, seconds, message):
    recording_id = create_layout((0, 2, "train", "new"), (4, 5, "dev", "retired"), (5, 6, "test", "retired"))
    with pytest.raises(EarmarkError, match=message):
        add_segment(workspace, recording_id, to_span(*seconds))
    assert len(list_segments(workspace)) == 1


def test_recording_outside_review_is_rejected(workspace, create_layout):
    with pytest.raises(EarmarkError, match="Start correcting"):
        add_segment(workspace, create_layout((0, 2, None, "outside")), to_span(3, 4))
