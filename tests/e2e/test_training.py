"""The Training tab, with real runs on a two-layer model."""

import shutil
from contextlib import contextmanager

import psutil
import pytest
from playwright.sync_api import expect

from annotate.training.run_status import list_runs
from earmark.evaluation.report import TrainingPhase
from storage.tables import TrainingRun
from tests.e2e.pages import ReviewPage, download_file, enter_text, open_review_page, open_tab
from tests.e2e.training_data import (
    BASE_MODEL,
    LANGUAGE,
    REFERENCE,
    TRAINING_TIMEOUT_MS,
    TRAINING_TIMEOUT_SECONDS,
    import_reviewed_corpus,
    register_constant_model,
    register_model,
)
from tests.support.factories import import_files, write_clip_dataset
from tests.support.polling import wait_until

pytestmark = [pytest.mark.browser, pytest.mark.training]


def correct_new_clip(page, workspace, directory, seed, expected_model):
    """Import one clip, check that `expected_model` drafts it, correct it, and open the Training tab."""
    manifest_path = write_clip_dataset(directory, [None], seed, language=LANGUAGE, split="train", offset=0)
    assert not import_files(workspace, manifest_path).failures
    open_tab(page, "Review")
    editor = ReviewPage(page)
    expect(editor.get_part("drafts").get_by_role("button").first).to_have_text(expected_model)
    editor.submit_correction(REFERENCE)
    editor.expect_saved()
    with page.expect_response(lambda response: "call_list_runs" in (response.request.post_data or "")):
        open_tab(page, "Training")
    expect(page.locator("#training [data-part=defaultModel]")).to_have_text(expected_model)


@contextmanager
def suspend_during_training(workspace):
    """Suspend the newest run's process in its training phase, which is otherwise too short to observe."""

    def is_training():
        runs = list_runs(workspace)
        if not runs:
            return False
        assert runs[0].state == "running", runs[0]
        return runs[0].progress and runs[0].progress.phase == TrainingPhase.TRAINING

    wait_until(is_training, TRAINING_TIMEOUT_SECONDS)
    with workspace.database.read() as session:
        run = session.get_one(TrainingRun, list_runs(workspace)[0].name)
    process = psutil.Process(run.process.pid)
    process.suspend()
    try:
        yield
    finally:
        process.resume()


def test_export_is_trained_elsewhere_and_model_archive_is_imported(
    workspace, page, server, create_gigaam_checkpoint, run_cli, tmp_path
):
    manifest_path = write_clip_dataset(tmp_path / "clips", ["a", "b"], language="uz", split="train")
    import_files(workspace, manifest_path, reviewed=True)
    page.goto(server.url)
    open_tab(page, "Training")
    expect(page.get_by_label("Base model")).to_have_value("uzbek-600m")
    page.get_by_text("Train on another machine").click()
    page.locator("#training-export").click()
    download = download_file(page, page.locator("#training-export-file a"))
    shutil.unpack_archive(download.path(), tmp_path / "remote", "zip")
    (dataset_directory,) = (tmp_path / "remote").iterdir()

    options = ["--model", create_gigaam_checkpoint("tiny"), "--out", tmp_path / "tuned"]
    result = run_cli("finetune", dataset_directory, *options)
    assert result.exit_code == 0, result.stderr
    archive_path = shutil.make_archive(tmp_path / "tuned", "zip", tmp_path, "tuned")
    page.locator("#model-archive input[type=file]").set_input_files(archive_path)
    expect(page.locator("#training .runs > li").first).to_contain_text("There are no test clips")


def test_glossary_is_edited_and_language_model_is_trained(
    workspace, page, server, create_gigaam_checkpoint, data_directory, tmp_path
):
    register_model(data_directory, "tiny", create_gigaam_checkpoint("tiny"))
    reviewed_path = write_clip_dataset(tmp_path / "reviewed", ["bir ikki"], language=LANGUAGE, split="train")
    import_files(workspace, reviewed_path, reviewed=True)
    import_files(workspace, write_clip_dataset(tmp_path / "new", ["to Qo'qon"], seed=1, language=LANGUAGE))
    editor = open_review_page(page, server.url)
    editor.press_keys("Alt+a")
    expect(editor.get_part("termInput")).to_have_value("Qo'qon")
    editor.press_keys("Enter")
    expect(editor.get_part("hint")).to_have_text("Added to the glossary.")
    expect(editor.textarea).to_be_focused()
    assert (data_directory / f"glossaries/{LANGUAGE}.txt").read_text() == "Qo'qon\n"
    editor.press_keys("Alt+a")
    page.get_by_role("button", name="Remove Qo'qon").click()
    expect(editor.get_part("glossarySummary")).to_contain_text("0 terms")
    editor.press_keys("Escape")

    open_tab(page, "Training")
    page.get_by_label("Method").select_option("adapt")
    text_file = {"name": "a.txt", "mimeType": "text/plain", "buffer": b"a b c"}
    page.get_by_label("More text").set_input_files(text_file)
    page.get_by_role("button", name="Export and train").click()
    expect(page.locator("#training [data-outcome]")).to_be_visible(timeout=TRAINING_TIMEOUT_MS)
    expect(page.locator("#training .runs")).to_contain_text("2 words of corrections and 3 of other text")


def test_two_training_rounds_promote_resume_and_roll_back(
    workspace, page, server, create_gigaam_checkpoint, tmp_path
):
    register_constant_model(workspace.directory, create_gigaam_checkpoint("tiny"), tmp_path)
    import_reviewed_corpus(workspace, tmp_path)
    training_tab = page.locator("#training")
    newest_run = training_tab.locator(".runs > li").first
    page.goto(server.url)
    correct_new_clip(page, workspace, tmp_path / "first", seed=100, expected_model=BASE_MODEL)
    expect(training_tab).to_contain_text("min train")
    page.get_by_role("button", name="Export and train").click()
    with suspend_during_training(workspace):
        expect(newest_run.get_by_role("img")).to_be_visible()
        expect(newest_run).to_contain_text("min left")
    expect(newest_run).to_contain_text(
        "Better. Test CER went from 100.0% to 0.0%", timeout=TRAINING_TIMEOUT_MS
    )
    newest_run.get_by_role("button", name="Promote").click()
    expect(newest_run.locator(".badge")).to_have_text("default", timeout=TRAINING_TIMEOUT_MS)
    first_model = newest_run.locator(".name").inner_text()
    page.evaluate("probe.playbacks = []")
    newest_run.get_by_text("Improvements").click()
    newest_run.get_by_role("button", name="Listen").first.click()
    page.wait_for_function("probe.playbacks.length")

    correct_new_clip(page, workspace, tmp_path / "second", seed=101, expected_model=first_model)
    enter_text(page.get_by_label("Time limit, in minutes", exact=True), "0.01")
    page.get_by_role("button", name="Export and train").click()
    expect(training_tab).to_contain_text(f"from {first_model}")  # on the tab, so a failure shows any error
    newest_run.get_by_role("button", name="Cancel").click()
    expect(newest_run).to_contain_text("Cancelled")
    newest_run.get_by_role("button", name="Resume").click()
    expect(newest_run).to_contain_text(f"from {first_model}")
    # The first model has no test errors, so the second cannot be better.
    expect(newest_run.locator("[data-outcome=inconclusive]")).to_be_visible(timeout=TRAINING_TIMEOUT_MS)
    expect(newest_run.get_by_role("button", name="Promote")).to_have_count(0)

    page.get_by_role("button", name="Roll back").click()
    expect(training_tab.locator("[data-part=defaultModel]")).to_have_text(BASE_MODEL)
