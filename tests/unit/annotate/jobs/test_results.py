from annotate.jobs.results import create_rerun_job, get_transcription_results
from annotate.jobs.runner import run_job
from annotate.review.enqueue import send_to_review
from tests.support.factories import lease_segments, write_speech
from tests.unit.annotate.jobs.helpers import create_transcribe_job


def run_models(workspace, directory, models):
    job_id = create_transcribe_job(workspace, write_speech(directory / "a.wav"), models, language=None)
    run_job(workspace, job_id)
    return job_id


def get_diffs(workspace, job_id, reference):
    results = get_transcription_results(workspace, job_id, reference)
    return {column.model: column.diff for column in results.columns if column.diff}


def test_results_compare_only_models_that_share_a_language(workspace, add_fake_model, tmp_path):
    add_fake_model("a", "bir ikki", ["uz"])
    add_fake_model("b", "bir uch", ["uz"])
    add_fake_model("c", "ខ្មែរ", ["km"])
    job_id = run_models(workspace, tmp_path, ["a", "b", "c"])

    peer_diffs = get_diffs(workspace, job_id, "")
    assert {model: diff.peer_model for model, diff in peer_diffs.items()} == {"a": "b", "b": "a"}
    assert [token.is_error for token in peer_diffs["a"].rows[0]] == [False, True]

    reference_diffs = get_diffs(workspace, job_id, "Bir ikki. " * 3)
    assert reference_diffs["a"].error_rates["wer"] == 0
    assert reference_diffs["b"].error_rates["wer"] == 0.5
    assert list(reference_diffs["c"].error_rates) == ["cer"]


def test_review_shows_drafts_of_selected_model_and_of_its_language(workspace, add_fake_model, tmp_path):
    add_fake_model("a", "bir", ["uz"])
    add_fake_model("b", "one", ["en"])
    add_fake_model("c", "ខ្មែរ", ["km"])
    results = get_transcription_results(workspace, run_models(workspace, tmp_path, ["a", "b", "c"]))
    assert lease_segments(workspace, language="uz").segments == []

    assert send_to_review(workspace, results.recording_id, "b", "uz") == 3

    (segment,) = lease_segments(workspace, language="uz").segments
    assert segment.text == "one"
    assert [draft.model for draft in segment.drafts] == ["b", "a"]


def test_crashed_model_reports_error_and_succeeds_on_rerun(workspace, add_fake_model, tmp_path):
    recognizer = add_fake_model(before_batch=lambda: [][0])
    job_id = run_models(workspace, tmp_path, ["fake"])
    (failure,) = get_transcription_results(workspace, job_id).job.failures
    assert failure.startswith("fake failed while running: list index out of range")

    recognizer.before_batch = lambda: None
    rerun_job_id = create_rerun_job(workspace, job_id, ["fake"])
    run_job(workspace, rerun_job_id)

    (column,) = get_transcription_results(workspace, rerun_job_id).columns
    assert column.is_complete
