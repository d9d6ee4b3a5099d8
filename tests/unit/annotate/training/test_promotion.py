import shutil

import pytest

from annotate.review.find_replace import Replacement, apply_replacement
from annotate.training.model_registry import get_active_promotion, get_default_model, register_model
from annotate.training.promotion import choose_default_model, roll_back_promotion
from earmark.errors import EarmarkError
from tests.support.factories import (
    create_recording_in_review,
    import_files,
    lease_segments,
    list_segments,
    submit_review,
    write_manifest,
    write_noise,
)

REFERENCE_TEXT = "one two three four"


@pytest.fixture
def held_out_segments(workspace, tmp_path):
    audio_path = write_noise(tmp_path / "test.wav", 12, 0)
    shared_columns = {"audio_filepath": audio_path.name, "text": REFERENCE_TEXT, "split": "test"}
    rows = [shared_columns | {"offset": index, "duration": 1, "speaker": f"s{index}"} for index in range(12)]
    import_files(workspace, write_manifest(tmp_path / "test.jsonl", rows), language="en", reviewed=True)
    return [segment for segment in list_segments(workspace) if segment.split == "test"]


def list_texts(workspace):
    return [segment.text for segment in list_segments(workspace)]


def test_promotion_redrafts_only_unedited_segments_and_rollback_reverts(
    workspace, segments, write_finetuned_model, run_cli, tmp_path
):
    base_text = segments[1].text
    submit_review(workspace, segments[0].id, "corrected")
    assert lease_segments(workspace).segments[0].id == segments[1].id
    model_directory = write_finetuned_model("new")
    assert run_cli("promote", model_directory).exit_code == 0
    shutil.rmtree(model_directory)
    assert list_texts(workspace) == ["corrected", base_text, REFERENCE_TEXT]
    create_recording_in_review(workspace, tmp_path, models=(), name="later.wav", seed=1)
    assert list_texts(workspace)[3:] == 3 * [REFERENCE_TEXT]

    assert run_cli("rollback", "en").exit_code == 0
    assert list_texts(workspace) == ["corrected"] + 5 * [base_text]
    assert get_default_model(workspace, "en") == "fake"
    assert "No model has been promoted" in run_cli("rollback", "en").stderr


@pytest.mark.parametrize("outcome", ["worse", "inconclusive"])
def test_promotion_without_improvement_requires_force(
    workspace, segments, write_finetuned_model, run_cli, outcome
):
    model_directory = write_finetuned_model("new", outcome=outcome)
    result = run_cli("promote", model_directory)
    assert result.exit_code == 1
    assert outcome.capitalize() in result.stderr
    assert get_default_model(workspace, "en") == "fake"
    assert run_cli("promote", model_directory, "--force").exit_code == 0
    assert get_default_model(workspace, "en") == "new-new"


def test_promotion_compares_with_active_model(
    workspace, segments, held_out_segments, write_finetuned_model, run_cli
):
    assert run_cli("promote", write_finetuned_model("good", "one two three for")).exit_code == 0
    poor_directory = write_finetuned_model("poor", "one too three for")
    assert "Against good-good: Worse" in run_cli("promote", poor_directory).stderr
    assert "Against good-good: Better" in run_cli("promote", write_finetuned_model("best")).stdout
    run_cli("rollback", "en")
    assert get_default_model(workspace, "en") == "good-good"


def test_promotion_rejects_test_set_leakage_even_with_force(
    segments, held_out_segments, write_finetuned_model, run_cli
):
    for model_directory in (
        write_finetuned_model("local", fingerprints=[held_out_segments[0].key]),
        write_finetuned_model("remote", leaked_clip_count=1),
    ):
        result = run_cli("promote", model_directory, "--force")
        assert result.exit_code == 1
        assert "was trained on 1 of the test clips" in result.stderr


def test_promotion_resets_replaced_drafts_and_rollback_after_review_restores_model(
    workspace, segments, write_finetuned_model, run_cli
):
    apply_replacement(workspace, "first", Replacement("en", "won", "one"))
    run_cli("promote", write_finetuned_model("new"))
    assert set(list_texts(workspace)) == {REFERENCE_TEXT}
    for segment in segments:
        submit_review(workspace, segment.id, REFERENCE_TEXT)
    run_cli("rollback", "en")
    assert get_default_model(workspace, "en") == "fake"


def get_promotion_id(workspace):
    with workspace.database.read() as session:
        return get_active_promotion(session, "en").id


def test_repeated_rollback_request_undoes_one_promotion(workspace, segments, write_finetuned_model, run_cli):
    for name in ("first", "second"):
        run_cli("promote", write_finetuned_model(name), "--force")
    promotion_id = get_promotion_id(workspace)
    roll_back_promotion(workspace, "en", promotion_id)
    with pytest.raises(EarmarkError, match="already been rolled back"):
        roll_back_promotion(workspace, "en", promotion_id)
    assert get_default_model(workspace, "en") == "first-first"


def test_rollback_to_deleted_model_changes_nothing(workspace, segments, write_finetuned_model, run_cli):
    for name in ("first", "second"):
        run_cli("promote", write_finetuned_model(name), "--force")
    shutil.rmtree(workspace.models_directory / "first-first")
    result = run_cli("rollback", "en")
    assert result.exit_code == 1
    assert "Not rolled back: first-first" in result.stderr
    assert get_default_model(workspace, "en") == "second-second"


def test_chosen_default_is_the_baseline_and_returns_after_rollback(
    workspace, segments, add_fake_model, write_finetuned_model, run_cli
):
    add_fake_model("chosen", "by the chosen model")
    drafts = list_texts(workspace)
    choose_default_model(workspace, "en", "chosen")
    assert list_texts(workspace) == drafts
    assert "No model has been promoted" in run_cli("rollback", "en").stderr
    run_cli("promote", write_finetuned_model("new"), "--force")
    assert get_default_model(workspace, "en") == "new-new"
    run_cli("rollback", "en")
    assert get_default_model(workspace, "en") == "chosen"
    assert set(list_texts(workspace)) == {"by the chosen model"}
    choose_default_model(workspace, "en", None)
    assert get_default_model(workspace, "en") == "fake"


def test_model_with_test_set_leakage_cannot_be_chosen(workspace, held_out_segments, write_finetuned_model):
    name = register_model(workspace, write_finetuned_model("leaky", fingerprints=[held_out_segments[0].key]))
    with pytest.raises(EarmarkError, match="was trained on 1 of the test clips"):
        choose_default_model(workspace, "en", name)
