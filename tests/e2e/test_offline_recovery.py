"""Unsent work survives the loss of the page, the browser, the network, the server and the login."""

from contextlib import suppress

import psutil
import pytest
from playwright.sync_api import expect
from sqlalchemy import select

from annotate.accounts import save_account
from annotate.workspace import Workspace
from earmark.settings import Settings
from storage.tables import Revision
from tests.e2e.pages import ReviewPage, enter_text, log_in, open_review_page, open_tab
from tests.support.factories import create_recording_in_review
from tests.support.mocks.fake_recognizer import register_fake_model
from tests.support.server import Server, get_chromium_options

pytestmark = pytest.mark.browser
RPC_URL_PATTERN = "**/component_server/"
DISK_WRITE_DELAY_MS = 300


@pytest.fixture
def segments(workspace, add_fake_model, tmp_path):
    add_fake_model(text="draft")
    return create_recording_in_review(workspace, tmp_path, repeat_count=4)


@pytest.fixture
def workspace_with_account(tmp_path):
    """Return a workspace outside the shared server's directory, which a second server cannot open."""
    workspace = Workspace(Settings(home=tmp_path / "home"))
    register_fake_model(workspace.directory, text="draft")
    create_recording_in_review(workspace, tmp_path)
    save_account(workspace, "first", "a secret", is_admin=False)
    yield workspace
    workspace.close()


def list_stored_revisions(workspace):
    with workspace.database.read() as session:
        return session.execute(select(Revision.reviewer, Revision.text).order_by(Revision.id)).all()


def create_unsent_work(editor):
    """Submit one correction that cannot be sent, and type part of another."""
    editor.type_text(" saved")
    editor.press_keys("Enter")
    editor.type_text(" half")
    expect(editor.get_part("saveStatus")).to_contain_text("1 save kept in this browser")


def assert_work_recovered(editor, workspace, reviewer="reviewer"):
    expect(editor.textarea).to_have_value("draft half")
    editor.expect_saved()
    assert list_stored_revisions(workspace) == [(reviewer, "draft saved")]


def kill_browser(profile_directory):
    """Kill the descendants of this process that use `profile_directory`."""
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            if str(profile_directory) in " ".join(process.cmdline()):
                process.kill()


@pytest.mark.parametrize("exit_method", ["navigate", "close"])
def test_unsent_work_survives_page_exit(segments, context, page, server, workspace, exit_method):
    editor = open_review_page(page, server.url)
    page.route(RPC_URL_PATTERN, lambda route: route.abort())
    create_unsent_work(editor)
    assert list_stored_revisions(workspace) == []
    if exit_method == "close":
        page.close()
        page = context.new_page()
    else:
        page.goto("about:blank")
        page.unroute(RPC_URL_PATTERN)
    page.goto(server.url)
    assert_work_recovered(ReviewPage(page), workspace)


def test_unsent_work_survives_browser_crash(segments, playwright, server, workspace, tmp_path):
    profile_directory = tmp_path / "profile"

    def launch_browser():
        return playwright.chromium.launch_persistent_context(
            profile_directory, **get_chromium_options(playwright)
        )

    editor = open_review_page(launch_browser().pages[0], server.url)
    editor.page.context.set_offline(True)
    create_unsent_work(editor)
    editor.page.wait_for_timeout(DISK_WRITE_DELAY_MS)
    kill_browser(profile_directory)
    with launch_browser() as context:
        assert_work_recovered(open_review_page(context.pages[0], server.url), workspace)


def test_submission_with_lost_response_is_applied_once(segments, page, server, workspace):
    def drop_response(route):
        route.fetch()
        route.abort()

    editor = open_review_page(page, server.url)
    page.route(RPC_URL_PATTERN, drop_response)
    create_unsent_work(editor)
    page.unroute_all(behavior="wait")
    assert_work_recovered(editor, workspace)


def test_unsent_work_survives_server_restart(segments, page, server, workspace):
    editor = open_review_page(page, server.url)
    server.kill()
    try:
        create_unsent_work(editor)
    finally:
        server.start()
    assert_work_recovered(editor, workspace)


def test_unsent_work_survives_expired_login(workspace_with_account, page):
    with Server(workspace_with_account.directory) as server:
        page.goto(server.url)
        log_in(page, "first", "a secret")
        open_tab(page, "Review")
        editor = ReviewPage(page)
        page.context.clear_cookies()
        create_unsent_work(editor)
        page.get_by_role("button", name="Reload to log in").click()
        log_in(page, "first", "a secret")
        assert_work_recovered(editor, workspace_with_account, "first")


def test_two_tabs_lease_different_segments_and_conflict_shows_both_texts(
    segments, context, server, workspace
):
    first_editor = open_review_page(context.new_page(), server.url)
    second_editor = open_review_page(context.new_page(), server.url)
    first_editor.expect_open_segment(segments[0])
    second_editor.expect_open_segment(segments[6])
    open_tab(second_editor.page, "Library")
    enter_text(second_editor.page.get_by_role("searchbox"), "draft")
    second_editor.page.get_by_role("button", name="Review talk.wav at 0:00").click()
    second_editor.expect_open_segment(segments[0])

    second_editor.type_text(" theirs")
    second_editor.press_keys("Enter")
    second_editor.expect_saved()
    first_editor.type_text(" mine")
    first_editor.press_keys("Enter")
    expect(first_editor.get_part("saveStatus")).to_have_text("1 save rejected")
    expect(first_editor.get_part("conflicts").locator("dd")).to_have_text(["draft mine", "draft theirs"])

    first_editor.page.get_by_role("button", name="Keep mine").click()
    first_editor.expect_saved()
    assert [text for _, text in list_stored_revisions(workspace)] == ["draft theirs", "draft mine"]


def test_empty_queue_reports_leases_of_other_tabs(workspace, add_fake_model, tmp_path, context, server):
    add_fake_model()
    create_recording_in_review(workspace, tmp_path)
    open_review_page(context.new_page(), server.url)
    page = context.new_page()
    page.goto(server.url)
    expect(page.locator("#review [data-part=emptyState]")).to_contain_text("3 segments open in other tabs")


def test_offline_save_keeps_the_name_under_which_it_was_made(segments, page, server, workspace):
    editor = open_review_page(page, server.url)
    page.route(RPC_URL_PATTERN, lambda route: route.abort())
    editor.submit_correction("unsent")
    enter_text(page.locator("#review").get_by_label("Your name"), "Bob")
    editor.press_keys("Enter")
    editor.submit_correction("renamed")
    editor.expect_open_segment(segments[2])
    page.unroute(RPC_URL_PATTERN)
    editor.expect_saved()
    assert list_stored_revisions(workspace) == [("reviewer", "unsent"), ("Bob", "renamed")]


def test_restored_tab_does_not_replace_a_tab_selected_during_loading(segments, page, server):
    open_review_page(page, server.url)
    delayed_routes = []
    page.route("**/transcribe/index.js*", lambda route: delayed_routes.append(route))
    with page.expect_request("**/transcribe/index.js*") as request:
        page.reload(wait_until="commit")
    open_tab(page, "Library")
    delayed_routes[0].continue_()
    page.evaluate("async (url) => { await import(url); }", request.value.url)
    page.wait_for_timeout(DISK_WRITE_DELAY_MS)  # for the query of the outbox
    expect(page.get_by_role("tab", name="Library", exact=True)).to_have_attribute("aria-selected", "true")
