"""The Models page and the start page, against a mock Hub, at desktop and phone width."""

import os
import re
import stat

import pytest
from huggingface_hub import constants
from playwright.sync_api import expect

from annotate.jobs.runner import run_job
from annotate.training.model_registry import get_default_model, register_model
from annotate.training.promotion import promote_model, roll_back_promotion
from earmark.checkpoints.download import find_cached_checkpoint
from earmark.transcription import EXAMPLE_AUDIO_PATH
from storage.tables import TrainingRun
from tests.e2e.pages import VIEWPORTS, enter_text, open_tab, select_dropdown_value
from tests.support.in_process_app import run_app_in_process
from tests.support.mocks.fake_hub import AUTHORIZED_TOKEN, redirect_hub
from tests.support.mocks.fake_model_hub import ACCOUNT_NAME, UNACCEPTED_TOKEN, FakeModelHub
from tests.support.mocks.fake_recognizer import write_fake_checkpoint
from tests.unit.annotate.training.conftest import base_recognizer, write_finetuned_model  # noqa: F401

pytestmark = pytest.mark.browser
UZBEK_REPOSITORY = "rustam1221/uzbek-asr-gigaam"
KHMER_REPOSITORY = "nphearum/PsarAI-ASR-mHuBERT"
SORANI_REPOSITORY = "SECT19N/whisper-small-ckb-merged"
SLOW_WEIGHTS_BYTES = 200_000_000  # a minute at the mock's slow rate


@pytest.fixture
def data_directory(tmp_path, monkeypatch):
    """Return a data directory of the test's own, because each test runs its own server."""
    directory = tmp_path / "home"
    monkeypatch.setenv("EARMARK_HOME", str(directory))
    return directory


@pytest.fixture(params=VIEWPORTS)
def page(context, request):
    page = context.new_page()
    page.set_viewport_size(VIEWPORTS[request.param])
    yield page
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """Serve the three product models, with the Uzbek and Sorani ones gated, to a server with no token."""
    with FakeModelHub() as hub:
        for repository, confidence in ((KHMER_REPOSITORY, 0.6), (SORANI_REPOSITORY, 0.95)):
            directory = tmp_path / repository
            write_fake_checkpoint(directory, f"by {repository}", confidence=confidence)
            (directory / "model.safetensors").write_bytes(bytes(1000))
            for file_name in ("tokenizer.json", "preprocessor_config.json"):
                (directory / file_name).write_text("{}")
            hub.add_directory(repository, directory)
        uzbek_path = tmp_path / "best.pt"
        uzbek_path.touch()
        os.truncate(uzbek_path, SLOW_WEIGHTS_BYTES)
        hub.repositories[UZBEK_REPOSITORY] = {"checkpoints/large_full_600m/best.pt": uzbek_path}
        hub.gated_repositories = {UZBEK_REPOSITORY, SORANI_REPOSITORY}
        hub.card_data[UZBEK_REPOSITORY] = {"license": "other", "license_name": "terms-of-today"}
        redirect_hub(hub, monkeypatch, tmp_path / "cache")
        monkeypatch.delenv("HF_TOKEN")
        monkeypatch.setattr(constants, "HF_TOKEN_PATH", str(tmp_path / "no-login"))
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_XET", False)
        yield hub
        hub.shutdown()


@pytest.fixture
def app(hub, monkeypatch):
    with run_app_in_process(monkeypatch) as app:
        yield app


def get_card(page, name):
    return page.locator(f'#models li[data-model="{name}"]')


def save_token(page, token):
    field = page.get_by_label("Hugging Face token")
    enter_text(field, token)
    field.press("Enter")


def upload_examples(page, *file_names):
    content = EXAMPLE_AUDIO_PATH.read_bytes()
    files = [{"name": name, "mimeType": "audio/flac", "buffer": content} for name in file_names]
    page.locator("#upload input[type=file]").set_input_files(files)


def expect_selected_models(page, names):
    expect(page.locator("#transcription-models .token")).to_have_text(names)


def test_first_upload_leads_to_token_and_suggested_column(page, app, hub, data_directory, caplog, capfd):
    del hub.repositories[UZBEK_REPOSITORY]["checkpoints/large_full_600m/best.pt"]
    page.goto(app.url)
    sorani = page.locator("#transcribe thead th").nth(2)
    expect(sorani).to_contain_text("It needs a Hugging Face token")
    expect(sorani).to_contain_text("WER 7.96%")
    upload_examples(page, "first.flac")
    page.locator("#start-transcription").click()
    expect(sorani).to_contain_text("add a Hugging Face token on the Models page.")
    expect(sorani.locator(".error-message")).to_have_count(0)
    expect(page.locator("#transcribe tbody td").nth(1)).to_contain_text(KHMER_REPOSITORY)
    expect(page.locator("#transcribe")).not_to_contain_text(re.compile("hf auth|HF_TOKEN|Suggested"))

    sorani.get_by_role("button", name="Open the Models page").click()
    card = get_card(page, "sorani")
    terms_link = card.get_by_role("link", name="accept its terms")
    expect(terms_link).to_have_attribute("href", f"https://huggingface.co/{SORANI_REPOSITORY}")
    expect(get_card(page, "uzbek-600m")).to_contain_text("terms-of-today on the Hub today")
    save_token(page, "hf_mistyped")
    expect(page.locator("#models")).to_contain_text("Hugging Face rejected that token")
    save_token(page, UNACCEPTED_TOKEN)
    expect(card).to_contain_text("accept its terms with the token's account")
    expect(page.locator("#models")).to_contain_text(f"A token of {ACCOUNT_NAME} is saved")
    expect(page.get_by_label("Hugging Face token")).to_have_value("")
    assert UNACCEPTED_TOKEN not in "".join([page.content(), caplog.text, *capfd.readouterr()])
    (token_path,) = (
        path
        for path in data_directory.rglob("*")
        if path.is_file() and UNACCEPTED_TOKEN.encode() in path.read_bytes()
    )
    assert stat.S_IMODE(token_path.stat().st_mode) == 0o600
    save_token(page, AUTHORIZED_TOKEN)
    expect(card).to_contain_text("the token has access")

    open_tab(page, "Transcribe")
    sorani.get_by_role("button", name="Try again").click()
    expect(sorani).to_contain_text("Suggested")
    expect(page.locator("#transcribe .suggestion")).to_have_count(1)

    open_tab(page, "Models")
    page.get_by_role("button", name="Remove token").click()
    page.get_by_role("button", name="Remove", exact=True).click()
    expect(page.locator("#models")).to_contain_text("No token is set")
    assert not token_path.exists()


def test_download_is_cancelled_completed_and_deleted(page, app, hub, catalog):
    page.goto(app.url)
    open_tab(page, "Models")
    uzbek = get_card(page, "uzbek-600m")
    expect(uzbek).to_contain_text("200 MB")
    uzbek.get_by_role("button", name="Download").click()
    expect(uzbek.locator(".error-message").first).to_contain_text("is gated")
    save_token(page, AUTHORIZED_TOKEN)
    expect(uzbek).not_to_contain_text("is gated")

    hub.is_fast.clear()
    uzbek.get_by_role("button", name="Download").dblclick()
    expect(uzbek).to_contain_text(re.compile(r"[1-9]\d* of 200 MB"))
    uzbek.get_by_role("button", name="Cancel").click()
    expect(uzbek).to_contain_text("Not downloaded")
    assert hub.has_aborted_transfer.wait(10)
    hub.is_fast.set()

    khmer = get_card(page, "khmer")
    khmer.get_by_role("button", name="Download").click()
    khmer.get_by_role("button", name="Delete").click()
    assert find_cached_checkpoint(catalog.resolve_model("khmer"))
    page.get_by_role("alertdialog").get_by_role("button", name="Delete").click()
    expect(khmer).to_contain_text("Not downloaded")
    assert not find_cached_checkpoint(catalog.resolve_model("khmer"))


def test_default_model_follows_choice_promotion_and_rollback(page, app, write_finetuned_model):  # noqa: F811
    workspace = app.context.workspace
    page.goto(app.url)
    select_dropdown_value(page, "Language", "fr")
    expect_selected_models(page, ["whisper-small"])

    open_tab(page, "Models")
    french_default = page.get_by_label("Default model for French")
    french_default.focus()
    page.keyboard.type("whisper-t")
    expect(get_card(page, "whisper-tiny")).to_contain_text(re.compile("Default for ?French"))
    assert get_default_model(workspace, "fr") == "whisper-tiny"
    enter_text(page.get_by_label("Code of another language"), "mdw")
    page.keyboard.press("Enter")
    expect(page.get_by_label(re.compile("Default model for (mdw|Mbosi)"))).to_have_value("whisper-small")
    open_tab(page, "Transcribe")
    expect_selected_models(page, ["whisper-tiny"])

    name = promote_model(workspace, str(write_finetuned_model("tuned")), "fr", force=True).model
    open_tab(page, "Models")
    expect(french_default).to_have_value(name)
    open_tab(page, "Import & export")
    select_dropdown_value(page, "Language of the audio", "fra")
    expect(page.get_by_text(f"Default model: {name}.")).to_be_visible()
    open_tab(page, "Transcribe")
    expect_selected_models(page, [name])
    roll_back_promotion(workspace, "fr")
    page.reload()
    select_dropdown_value(page, "Language", "fr")
    expect_selected_models(page, ["whisper-tiny"])

    select_dropdown_value(page, "Models", "whisper-base")
    page.keyboard.press("Escape")
    select_dropdown_value(page, "Language", "uz")
    expect(page.locator("#transcription-models")).to_contain_text("Default for uz: uzbek-600m")
    expect_selected_models(page, ["whisper-tiny", "whisper-base"])


def test_finished_run_is_deleted_unless_it_is_a_default(page, app, write_finetuned_model):  # noqa: F811
    workspace = app.context.workspace
    name = register_model(workspace, write_finetuned_model("tuned"))
    with workspace.database.write() as session:
        session.add(TrainingRun(name=name, language="en", base_model="fake"))
    run_job(workspace, promote_model(workspace, name, "en", force=True).redraft_job_id)
    page.goto(app.url)
    open_tab(page, "Models")
    card = get_card(page, name)
    confirm_button = page.get_by_role("alertdialog").get_by_role("button", name="Delete")
    card.get_by_role("button", name="Delete").click()
    confirm_button.click()
    expect(card).to_contain_text("is the default model for en")
    page.get_by_label("Default model for English").select_option("fake")
    expect(get_card(page, "fake")).to_contain_text(re.compile("Default for ?English"))
    card.get_by_role("button", name="Delete").click()
    confirm_button.click()
    expect(card).to_have_count(0)
    assert not list(workspace.models_directory.iterdir())
    with workspace.database.read() as session:
        assert session.get(TrainingRun, name) is None


def test_several_files_get_a_result_each(page, app, add_fake_model):
    add_fake_model()
    page.goto(app.url)
    select_dropdown_value(page, "Language", "en")
    expect_selected_models(page, ["fake"])
    page.locator("#upload input[type=file]").set_input_files(
        [
            {"name": "speech.flac", "mimeType": "audio/flac", "buffer": EXAMPLE_AUDIO_PATH.read_bytes()},
            {"name": "<b>broken.wav", "mimeType": "audio/wav", "buffer": b"not audio"},
        ]
    )
    page.locator("#start-transcription").click()
    file_buttons = page.get_by_role("group", name="Uploaded files").get_by_role("button")
    expect(file_buttons).to_have_text(["speech.flac · done", re.compile("broken.wav · failed")])
    page.reload()
    file_buttons.last.click()
    expect(page.locator("#transcribe [data-part=messages]")).to_contain_text("broken.wav")
    file_buttons.first.click()
    expect(page.locator("#transcribe tbody td").first).to_have_text("one two three four")
    expect(page.get_by_role("link", name="Open the recording page")).to_have_attribute(
        "href", re.compile(r"recording=\d+")
    )
    page.get_by_role("button", name="Older results").click()
    expect(page.locator("#library")).to_contain_text("speech.flac")
