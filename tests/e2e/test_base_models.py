"""Starting a language that has no model, and continuing a run, on the Training tab."""

import json

import pytest
from playwright.sync_api import expect

from tests.e2e.pages import enter_text, open_tab
from tests.support.factories import import_files, write_clip_dataset

pytestmark = [pytest.mark.browser, pytest.mark.training]
TRAINING_TIMEOUT_MS = 180_000
LANGUAGE = "mdw"
STAGES = [
    {"stage": "base", "dev_wer": 0.9, "dev_cer": 0.5},
    {"stage": "supervised", "dev_wer": 0.6, "dev_cer": 0.3},
    {"stage": "language_model", "dev_wer": 0.62, "dev_cer": 0.3, "is_accepted": False},
    {"stage": "self_training", "dev_wer": 0.55, "dev_cer": 0.2},
]


@pytest.fixture
def training_tab(workspace, page, server, tmp_path):
    """Open the Training tab for a language that has reviewed clips and no model."""
    for seed, split in enumerate(("train", "dev")):
        manifest_path = write_clip_dataset(
            tmp_path / split, ["a b", "b a"], seed, language=LANGUAGE, split=split, speaker=split
        )
        assert not import_files(workspace, manifest_path, reviewed=True).failures
    page.goto(server.url)
    open_tab(page, "Training")
    return page.locator("#training")


def type_hub_id(page, name):
    base_model = page.get_by_label("Base model")
    expect(base_model).to_be_visible()
    base_model.press("End")
    enter_text(page.get_by_label("Hub ID"), name)


def test_base_model_is_recommended_and_hub_id_is_typed(page, training_tab):
    import torch

    if torch.cuda.is_available():
        pytest.skip("The expected defaults are those of a machine without a GPU.")
    expect(training_tab).to_contain_text("which has no GPU, start from mhubert-147: it is pretrained on 147")
    expect(training_tab).to_contain_text("Its license is CC-BY-NC-SA-4.0")
    expect(page.get_by_label("Base model")).to_have_value("mhubert-147")
    expect(page.get_by_label("Time limit, in minutes", exact=True)).to_have_attribute("placeholder", "60")
    expect(training_tab).to_contain_text("until the dev error rate stops improving")

    page.get_by_label("Method").press("ArrowDown")
    expect(training_tab.locator("[data-part=recommendation]")).to_be_hidden()
    expect(page.get_by_label("Base model")).not_to_contain_text("mhubert-147")
    page.get_by_label("Method").press("ArrowUp")
    expect(page.get_by_label("Base model")).to_have_value("mhubert-147")

    for name, expected_error in (("", "Type the Hub ID"), ("no such model", "is not a catalog name")):
        type_hub_id(page, name)
        page.get_by_role("button", name="Export and train").click()
        expect(training_tab.get_by_role("alert")).to_contain_text(expected_error)


def test_run_shows_stage_gains_and_is_continued(workspace, page, training_tab, create_gigaam_checkpoint):
    newest_run = training_tab.locator(".runs > li").first
    type_hub_id(page, str(create_gigaam_checkpoint("tiny")))
    enter_text(page.get_by_label("Time limit, in minutes", exact=True), "0.01")
    page.get_by_role("button", name="Export and train").click()
    expect(newest_run.locator("[data-outcome]")).to_be_visible(timeout=TRAINING_TIMEOUT_MS)
    first_model = newest_run.locator(".name").inner_text()
    report_path = workspace.models_directory / first_model / "report.json"
    report = json.loads(report_path.read_text())
    expect(newest_run.get_by_role("rowheader").nth(1)).to_have_text("Fine-tuning")

    # What so short a run gains depends on the machine's speed, so its report gets known values.
    report["stages"] = STAGES
    continue_button = newest_run.get_by_role("button", name="Continue")
    for is_still_improving in (False, True):
        report_path.write_text(json.dumps(report | {"is_still_improving": is_still_improving}))
        page.reload()
        open_tab(page, "Training")
        expect(newest_run).to_contain_text(first_model)
        expect(continue_button).to_have_count(int(is_still_improving))
    expect(newest_run.locator(".stages td:nth-child(2)")).to_have_text(
        ["90.0%", "60.0% (-30.0)", "62.0% (+2.0)", "55.0% (-5.0)"]
    )
    enter_text(page.get_by_label("Time limit, in minutes", exact=True), "0.01")
    continue_button.click()
    expect(newest_run).to_contain_text(f"fine-tuned from {first_model}")
    expect(newest_run.locator("[data-outcome]")).to_be_visible(timeout=TRAINING_TIMEOUT_MS)
