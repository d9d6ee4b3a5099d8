import random
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from annotate.review.boundaries import split_segment
from annotate.review.leases import LEASE_DURATION_SECONDS
from annotate.review.queue import QueueOrder, open_segment
from earmark.audio.samples import SAMPLE_RATE
from tests.support.factories import (
    create_recording_in_review,
    create_segment_edit,
    import_files,
    lease_segments,
    list_segments,
    submit_review,
    write_clip_dataset,
    write_manifest,
    write_noise,
)


@pytest.mark.parametrize("order", QueueOrder)
def test_concurrent_clients_receive_disjoint_segments(workspace, tmp_path, order):
    import_files(workspace, write_clip_dataset(tmp_path / "set", ["x"] * 30, language="en"))

    def lease_for_client(client_index):
        return lease_segments(workspace, f"tab{client_index}", order=order, count=5)

    with ThreadPoolExecutor(8) as executor:
        results = list(executor.map(lease_for_client, range(8)))
    assert sorted(view.id for result in results for view in result.segments) == list(range(1, 31))


def test_leases_are_reported_and_expire(workspace, segments, monkeypatch):
    held_ids = [view.id for view in lease_segments(workspace, "closed tab", count=3).segments]
    result = lease_segments(workspace)
    assert (result.segments, result.leased_elsewhere_count, result.remaining_count) == ([], 3, 3)
    assert open_segment(workspace, held_ids[0], "tab").is_leased_elsewhere
    assert not open_segment(workspace, held_ids[0], "closed tab").is_leased_elsewhere

    expiry_time = time.time() + LEASE_DURATION_SECONDS + 1
    monkeypatch.setattr(time, "time", lambda: expiry_time)
    assert lease_segments(workspace).segments[0].id == held_ids[0]
    result = lease_segments(workspace, "closed tab", held_segment_ids=held_ids, count=0)
    assert result.lost_segment_ids == held_ids[:1]


def test_priority_order_ranks_by_disagreement_and_low_confidence(workspace, add_fake_model, tmp_path):
    add_fake_model("confident", confidence=0.99)
    add_fake_model("uncertain", confidence=0.7)
    add_fake_model("other", "five six seven eight")
    for seed, models in enumerate([["confident"], ["confident", "other"], ["uncertain"]]):
        create_recording_in_review(
            workspace, tmp_path, models=models, name=f"{'+'.join(models)}.wav", seed=seed
        )
    views = lease_segments(workspace, order=QueueOrder.PRIORITY, count=9).segments
    expected_names = ["confident+other.wav"] * 3 + ["uncertain.wav"] * 3 + ["confident.wav"] * 3
    assert [view.recording_name for view in views] == expected_names


@pytest.mark.parametrize("order", QueueOrder)
def test_held_out_sampling_is_proportional_and_ignores_confidence(workspace, add_fake_model, tmp_path, order):
    random.seed(0)
    add_fake_model("confident", confidence=1)
    add_fake_model("uncertain", confidence=0)
    datasets = [("confident", "test", 15), ("uncertain", "test", 15), ("uncertain", "train", 70)]
    for seed, (model, split, clip_count) in enumerate(datasets):
        manifest_path = write_clip_dataset(
            tmp_path / str(seed), ["x"] * clip_count, seed, language="en", split=split, speaker=model
        )
        import_files(workspace, manifest_path, models=[model])
    views = []
    for client_id in "abc":
        views.extend(lease_segments(workspace, client_id, order=order, count=17).segments)
    held_out_speakers = [view.speaker for view in views if view.id <= 30]
    assert 9 <= len(held_out_speakers) <= 22
    assert 3 <= held_out_speakers.count("confident") <= len(held_out_speakers) - 3


def test_recording_order_follows_train_and_interleaves_test(workspace, tmp_path):
    random.seed(0)
    rows = []
    for split, seconds in (("train", 40), ("test", 20)):
        audio_path = write_noise(tmp_path / f"{split}.wav", seconds, seed=seconds)
        columns = {"audio_filepath": audio_path.name, "split": split, "text": split, "language": "en"}
        rows.extend(columns | {"offset": offset, "duration": 1} for offset in range(seconds))
    import_files(workspace, write_manifest(tmp_path / "long.jsonl", rows))
    views = []
    cursor = list_segments(workspace)[5].id
    for _ in range(10):
        held_ids = [view.id for view in views]
        result = lease_segments(workspace, count=3, after_segment_id=cursor, held_segment_ids=held_ids)
        views.extend(result.segments)
        cursor = result.after_segment_id
    train_offsets = [view.start // SAMPLE_RATE for view in views if view.text == "train"]
    test_offsets = [view.start // SAMPLE_RATE for view in views if view.text == "test"]
    assert train_offsets == list(range(5, 5 + len(train_offsets)))
    assert 5 <= len(test_offsets) <= 15
    assert test_offsets != sorted(test_offsets)

    test_recording_id = list_segments(workspace)[-1].recording_id
    views = lease_segments(workspace, count=20, recording_id=test_recording_id).segments
    expected = [("test", offset) for offset in range(20)]
    assert [(view.text, view.start // SAMPLE_RATE) for view in views] == expected


def test_sent_back_work_returns_to_its_author_even_after_a_split(workspace, segments):
    submit_review(workspace, segments[2].id, "a b", reviewer="Ann")
    assert lease_segments(workspace, reviewer=" ann", second_pass=True).segments == []
    submit_review(workspace, segments[2].id, "a b", "send_back", "Bob", note="split it")
    sent_back = list_segments(workspace)[2]
    split_segment(workspace, "Ann", create_segment_edit(sent_back, "a"), sent_back.start + SAMPLE_RATE, "b")

    result = lease_segments(workspace, reviewer="Bob", count=9)
    assert [view.id for view in result.segments] == [segments[0].id, segments[1].id]
    assert (result.sent_back_count, result.others_sent_back_count) == (0, 2)
    result = lease_segments(workspace, reviewer="ANN", count=2)
    assert [(view.text, view.decision.note) for view in result.segments] == [
        ("a", "split it"),
        ("b", "split it"),
    ]
    assert (result.sent_back_count, result.others_sent_back_count) == (2, 0)
    assert (
        len(lease_segments(workspace, reviewer="Bob", count=9, include_others_sent_back=True).segments) == 4
    )


def test_sent_back_import_is_available_to_everyone(workspace, tmp_path):
    import_files(workspace, write_clip_dataset(tmp_path / "set", ["x"], language="en"), reviewed=True)
    submit_review(workspace, 1, "x", "send_back", "Bob")
    assert [view.id for view in lease_segments(workspace, reviewer="Ann").segments] == [1]


@pytest.mark.parametrize("order", QueueOrder)
def test_second_pass_offers_reviewers_work_before_imported_text(workspace, tmp_path, order):
    manifest_path = write_clip_dataset(tmp_path / "set", ["x"] * 5, language="en", split="train")
    import_files(workspace, manifest_path, reviewed=True)
    submit_review(workspace, 4, "y", reviewer="Ann")
    views = lease_segments(workspace, reviewer="Bob", second_pass=True, order=order, count=9).segments
    assert [view.text for view in views] == ["y", "x", "x", "x", "x"]
