import io
from collections import Counter

import numpy as np
import soundfile
from sqlalchemy import select

from annotate.corpus.export import export_dataset_archive
from annotate.corpus.recordings import delete_recordings, list_recordings, read_clip_flac, update_recording
from annotate.corpus.search import search_segments
from annotate.corpus.segments import get_recording
from earmark.audio.samples import SAMPLE_RATE, Span
from storage.tables import SegmentTotals
from tests.support.factories import (
    import_files,
    list_segments,
    submit_review,
    transcribe_file,
    write_clip_dataset,
    write_manifest,
    write_noise,
    write_speech,
)


def list_languages_and_speakers(workspace):
    return [(segment.language, segment.speaker) for segment in list_segments(workspace)]


def test_pagination_covers_every_recording_with_progress(workspace, tmp_path):
    import_files(workspace, write_clip_dataset(tmp_path / "set", ["x"] * 55, language="en"))
    submit_review(workspace, 55, "x")
    first_page = list_recordings(workspace)
    second_page = list_recordings(workspace, offset=len(first_page.recordings))
    recordings = first_page.recordings + second_page.recordings
    assert [recording.id for recording in recordings] == list(range(55, 0, -1))
    assert [recording.completed_count for recording in recordings[:2]] == [1, 0]
    assert (second_page.offset, second_page.total_count) == (50, 55)
    assert list_recordings(workspace, offset=1000) == second_page


def test_update_and_delete_keep_search_and_totals_consistent(workspace, tmp_path):
    import_files(workspace, write_clip_dataset(tmp_path / "set", ["салом", "b", "c"]))
    assert update_recording(workspace, 1, "Uzbek", "s1") == "uz"
    delete_recordings(workspace, [2])
    assert list_languages_and_speakers(workspace) == [("uz", "s1"), ("und", None)]
    assert len(search_segments(workspace, "salom", "uz").hits) == 1
    with workspace.database.read() as session:
        stored_counts = {
            (totals.language, totals.split, totals.status): totals.segment_count
            for totals in session.scalars(select(SegmentTotals))
            if totals.segment_count
        }
    segments = list_segments(workspace)
    assert stored_counts == Counter((segment.language, segment.split, segment.status) for segment in segments)


def test_update_keeps_segment_specific_speaker_and_language(workspace, tmp_path):
    common_columns = {
        "audio_filepath": write_noise(tmp_path / "a.wav", 3, 0).name,
        "duration": 1,
        "text": "x",
    }
    rows = [
        common_columns | {"offset": 0, "language": "en"},
        common_columns | {"offset": 1, "language": "uz", "speaker": "guest"},
        common_columns | {"offset": 2, "language": "en"},
    ]
    import_files(workspace, write_manifest(tmp_path / "manifest.jsonl", rows))
    for language, speaker in [("km", "host"), ("ckb", "renamed"), ("ckb", None)]:
        update_recording(workspace, 1, language, speaker)
        expected = [(language, speaker), ("uz", "guest"), (language, speaker)]
        assert list_languages_and_speakers(workspace) == expected


def test_delete_removes_all_audio_and_text_from_disk(workspace, data_directory, add_fake_model, tmp_path):
    add_fake_model(text="draftsecret")
    upload_path = write_speech(tmp_path / "namesecret.wav")
    transcribe_file(workspace, upload_path, models=["fake"], uploaded=True)
    import_files(workspace, upload_path, models=["fake"])
    submit_review(workspace, list_segments(workspace)[0].id, "typedsecret")
    archive = export_dataset_archive(workspace)
    delete_recordings(workspace, [1])
    assert list(workspace.audio_store.directory.iterdir()) == []
    assert not upload_path.exists()
    assert not archive.path.exists()
    stored_bytes = b"".join(path.read_bytes() for path in data_directory.rglob("*") if path.is_file())
    assert b"draftsecret" not in stored_bytes
    assert b"typedsecret" not in stored_bytes


def test_clip_after_two_hours_starts_at_exact_sample(workspace, tmp_path):
    import_files(workspace, write_clip_dataset(tmp_path / "set", ["x"], language="en"))
    impulse_index = 2 * 3600 * SAMPLE_RATE + 123_457
    impulse = np.zeros(SAMPLE_RATE, np.float32)
    impulse[0] = 0.5
    silence = np.zeros(impulse_index // 7, np.float32)
    blocks = [*[silence] * 7, silence[: impulse_index % 7], impulse]
    file_name = workspace.audio_store.write_audio(blocks, 0.5)
    with workspace.database.write() as session:
        recording = get_recording(session, 1)
        recording.file_name = file_name
        recording.sample_count = impulse_index + len(impulse)
    flac_bytes = read_clip_flac(workspace, 1, Span(impulse_index - 777, impulse_index + 8000))
    waveform, _ = soundfile.read(io.BytesIO(flac_bytes))
    assert (len(waveform), waveform.argmax()) == (8777, 777)
