from annotate.jobs.runner import run_job
from annotate.recording_view.comparison import compare_drafts, create_model_job, get_model_comparison
from tests.support.factories import list_segments, submit_review


def test_another_model_adds_column_and_changes_no_text(workspace, segments, add_fake_model):
    add_fake_model("fake-other", "won two three four")
    submit_review(workspace, segments[0].id, "won two three four")
    texts = [segment.text for segment in list_segments(workspace)]
    recording_id = segments[0].recording_id
    job_id = create_model_job(workspace, recording_id, "fake-other")
    assert get_model_comparison(workspace, recording_id).job.id == job_id
    run_job(workspace, job_id)

    models = get_model_comparison(workspace, recording_id).models
    assert [(model.name, model.draft_count) for model in models] == [
        ("fake", len(segments)),
        ("fake-other", len(segments)),
    ]
    assert [segment.text for segment in list_segments(workspace)] == texts
    errors = {
        draft.model: [token.text.strip() for token in draft.tokens if token.is_error]
        for draft in compare_drafts(workspace, [segments[0].id])
    }
    assert errors == {"fake": ["one"], "fake-other": []}


def test_another_model_transcribes_both_channels(workspace, call_segments, add_fake_model):
    add_fake_model("fake-other", "other")
    recording_id = call_segments[-1].recording_id
    run_job(workspace, create_model_job(workspace, recording_id, "fake-other"))
    assert get_model_comparison(workspace, recording_id).models[1].draft_count == len(call_segments)
