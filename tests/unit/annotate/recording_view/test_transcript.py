from sqlalchemy import select

from annotate.corpus.recordings import delete_recordings, rename_recording
from annotate.recording_view.transcript import list_recent_recordings, load_transcript, move_lease
from storage.tables import Lease
from tests.support.factories import submit_review


def test_digest_changes_only_with_transcript(workspace, segments):
    recording_id = segments[0].recording_id
    digest = load_transcript(workspace, recording_id).compute_digest()
    assert load_transcript(workspace, recording_id).compute_digest() == digest
    submit_review(workspace, segments[1].id, "corrected")
    transcript = load_transcript(workspace, recording_id)
    assert transcript.compute_digest() != digest
    assert (transcript.rows[1].text, transcript.rows[1].status) == ("corrected", "corrected")


def test_renamed_call_is_one_transcript_with_a_paragraph_per_speaker(workspace, call_segments):
    channel_ids = [call_segments[0].recording_id, call_segments[-1].recording_id]
    for channel_id in channel_ids:
        rename_recording(workspace, channel_id, "interview")
    transcript = load_transcript(workspace, channel_ids[1])
    assert transcript.heading.channel_ids == channel_ids
    assert [row.text for row in transcript.rows] == ["one two three four"] * len(call_segments)
    assert [row.speaker for row in transcript.rows if row.starts_paragraph] == ["Speaker 1", "Speaker 2"]
    assert list_recent_recordings(workspace) == [transcript.heading]

    delete_recordings(workspace, [channel_ids[0]])
    assert load_transcript(workspace, channel_ids[1]).heading.channel_ids == channel_ids[1:]


def test_client_leases_only_its_open_segment(workspace, segments):
    move_lease(workspace, segments[0].id, "tab")
    move_lease(workspace, segments[1].id, "tab")
    assert move_lease(workspace, segments[1].id, "other tab").is_leased_elsewhere
    with workspace.database.read() as session:
        assert session.scalars(select(Lease.segment_id)).all() == [segments[1].id]
