"""The behavior that all tabs share, at desktop and at phone width."""

import os

import pytest
from playwright.sync_api import expect

from annotate.accounts import save_account
from annotate.training.launchers import get_process_identity
from annotate.workspace import Workspace
from earmark.settings import Settings
from storage.tables import Promotion, TrainingRun
from tests.e2e.pages import enter_text, log_in, open_tab
from tests.support.factories import import_files, write_clip_dataset
from tests.support.page_messages import COMMAND_LINE_PATTERN
from tests.support.server import RPC_PATH, Server

pytestmark = pytest.mark.browser
PASSWORD = "a long enough secret"
IDLE_INTERVAL_MS = 150
TAB_IDS = {
    "Transcribe": "transcribe",
    "Review": "review",
    "Library": "library",
    "Import & export": "import",
    "Training": "training",
    "Models": "models",
}


def add_training_data(workspace, directory):
    """Add a reviewed Uzbek clip, and a Khmer run that is running for as long as this process is."""
    manifest_path = write_clip_dataset(directory, ["a"], language="uz", split="train")
    assert not import_files(workspace, manifest_path, reviewed=True).failures
    process = get_process_identity(os.getpid())
    with workspace.database.write() as session:
        session.add(TrainingRun(name="km-run", language="km", base_model="khmer", process=process))


def track_rpc_calls(page):
    """Return a function that waits until `page` has no RPC call in flight."""
    pending_calls = set()
    page.on("request", lambda request: RPC_PATH in request.url and pending_calls.add(request))
    page.on("requestfinished", lambda request: pending_calls.discard(request))
    page.on("requestfailed", lambda request: pending_calls.discard(request))

    def wait_for_rpc_calls():
        for _ in range(2):  # a response can lead to further calls
            page.wait_for_timeout(IDLE_INTERVAL_MS)
            while pending_calls:
                page.wait_for_timeout(20)

    return wait_for_rpc_calls


@pytest.fixture
def training_page(responsive_page, workspace, server, tmp_path):
    add_training_data(workspace, tmp_path / "clips")
    responsive_page.goto(server.url)
    open_tab(responsive_page, "Training")
    responsive_page.locator("#training [data-part=language]").select_option("uz")
    expect(responsive_page.locator("#training .runs")).to_contain_text("Khmer")  # not the selected language
    return responsive_page


def test_double_click_undoes_one_promotion(training_page, workspace):
    page = training_page
    with workspace.database.write() as session:
        session.add(Promotion(language="uz", model="khmer", previous_model="uzbek-600m"))
        session.add(Promotion(language="uz", model="sorani", previous_model="khmer"))
    open_tab(page, "Transcribe")
    open_tab(page, "Training")
    default_model, button = (
        page.locator("[data-part=defaultModel]"),
        page.get_by_role("button", name="Roll back"),
    )
    expect(default_model).to_have_text("sorani")
    rollback_requests = []
    page.on(
        "request", lambda request: "roll_back" in (request.post_data or "") and rollback_requests.append(1)
    )

    button.click()
    expect(default_model).to_have_text("khmer")
    expect(button).not_to_have_attribute("aria-busy", "true")
    button.hover()  # the second click of a double click, after a server that responded at once
    page.mouse.down(click_count=2)
    page.mouse.up(click_count=2)
    expect(button).to_be_enabled()
    assert len(rollback_requests) == 1

    button.focus()
    page.keyboard.press("Enter")
    page.keyboard.press("Enter")
    expect(default_model).to_have_text("uzbek-600m")
    assert len(rollback_requests) == 2


def test_lost_server_is_shown_until_it_returns(training_page):
    page = training_page
    banner, progress_bar = page.locator("#page"), page.locator("#training .runs progress")
    expect(progress_bar).to_be_visible()
    expect(banner).to_be_hidden()
    page.context.set_offline(True)
    expect(banner).to_contain_text("cannot be reached", use_inner_text=True)
    expect(progress_bar).to_be_hidden()
    page.get_by_role("button", name="Train on a Hugging Face GPU").click()
    alert = page.locator("#training [data-part=alert]")
    expect(alert).to_contain_text("cannot be reached")
    page.mouse.wheel(0, 2000)
    expect(banner).to_be_in_viewport()
    page.context.set_offline(False)
    expect(banner).to_be_hidden()
    expect(alert).to_be_empty()
    expect(progress_bar).to_be_visible()


@pytest.fixture(scope="module")
def server_with_account(tmp_path_factory):
    workspace = Workspace(Settings(home=tmp_path_factory.mktemp("accounts")))
    save_account(workspace, "admin", PASSWORD, is_admin=True)
    add_training_data(workspace, tmp_path_factory.mktemp("clips"))
    workspace.close()
    with Server(workspace.directory) as server:
        yield server


def test_lost_login_is_shown_and_leads_to_login_form(responsive_page, server_with_account):
    page = responsive_page
    page.goto(server_with_account.url)
    log_in(page, "admin", PASSWORD)
    expect(page.locator("#top")).to_contain_text("Log out")
    open_tab(page, "Training")
    expect(page.locator("#training .runs progress")).to_be_visible()
    page.context.clear_cookies()
    expect(page.locator("#page")).to_contain_text("Your login has expired", use_inner_text=True)
    page.get_by_role("button", name="Log in again").click()
    expect(page.locator("#login-page")).to_be_visible()


def test_choices_survive_tab_switch_and_no_tab_cites_command_line(training_page):
    page = training_page
    wait_for_rpc_calls = track_rpc_calls(page)
    for name, element_id in TAB_IDS.items():
        open_tab(page, name)
        expect(page.locator(f"#{element_id}")).to_be_visible()
        wait_for_rpc_calls()
        assert not COMMAND_LINE_PATTERN.search(page.locator("#tabs").inner_text()), name
    for name in ("Library", "Training"):
        open_tab(page, name)
        wait_for_rpc_calls()
        selects = page.locator(f"#{TAB_IDS[name]} .toolbar select:visible")
        for select in selects.all():
            select.press("End" if select.evaluate("select => select.selectedIndex") == 0 else "Home")
            wait_for_rpc_calls()
        expected_values = selects.evaluate_all("selects => selects.map(select => select.value)")
        assert expected_values
        open_tab(page, "Transcribe")
        open_tab(page, name)
        wait_for_rpc_calls()
        assert selects.evaluate_all("selects => selects.map(select => select.value)") == expected_values, name


def test_error_clears_on_edit_and_on_tab_switch(training_page):
    page = training_page
    alert = page.locator("#training [data-part=alert]")
    start_button = page.get_by_role("button", name="Train on a Hugging Face GPU")
    page.get_by_label("Base model").select_option("<hub>")
    start_button.click()
    expect(alert).to_contain_text("Type the Hub ID")
    expect(alert).to_be_in_viewport()
    enter_text(page.get_by_label("Hub ID"), " ")
    expect(alert).to_be_empty()
    start_button.click()
    expect(alert).to_contain_text("Type the Hub ID")
    open_tab(page, "Transcribe")
    open_tab(page, "Training")
    expect(alert).to_be_empty()


def test_toast_covers_no_control_and_clears_on_tab_switch(responsive_page, server):
    page = responsive_page
    page.goto(server.url)
    open_tab(page, "Import & export")
    page.get_by_role("button", name="Export", exact=True).click()
    toast = page.locator(".toast-body")
    expect(toast).to_contain_text("Nothing has been reviewed")
    expect(toast).to_be_in_viewport()
    page.evaluate("scrollTo(0, 0)")
    toast_box = toast.bounding_box()
    assert toast_box["y"] + toast_box["height"] <= page.locator("#top").bounding_box()["y"]
    open_tab(page, "Transcribe")
    expect(toast).to_have_count(0, timeout=3000)  # sooner than it expires


def test_banner_pushes_scrolled_content_down(page, server):
    page.set_viewport_size({"width": 375, "height": 400})
    page.goto(server.url)
    open_tab(page, "Models")
    button = page.get_by_role("button", name="Check access again")
    expect(button).to_be_enabled()
    button.evaluate("button => button.scrollIntoView()")
    page.context.set_offline(True)
    button.click()
    banner = page.locator("#page")
    expect(banner).to_be_visible()
    banner_box = banner.bounding_box()
    assert banner_box["y"] == 0
    assert button.bounding_box()["y"] >= banner_box["height"] - 1
    button.evaluate("button => button.scrollIntoView()")
    assert button.bounding_box()["y"] >= banner_box["height"] - 1


def test_page_fills_window_between_gradio_breakpoints(page, server):
    page.set_viewport_size({"width": 1000, "height": 700})
    page.goto(server.url)
    expect(page.get_by_role("tab", name="Accounts")).to_be_visible()
    assert page.locator("#tabs").bounding_box()["width"] > 900
