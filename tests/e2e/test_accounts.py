"""A team sets up and uses its accounts and API keys from the page, starting with an empty data directory."""

import csv

import pytest
from playwright.sync_api import expect

from annotate.accounts import create_account
from annotate.workspace import Workspace
from earmark.settings import Settings
from tests.e2e.pages import ReviewPage, download_file, enter_text, log_in, open_tab, select_dropdown_value
from tests.support.factories import create_recording_in_review
from tests.support.mocks.fake_recognizer import register_fake_model
from tests.support.server import Server

pytestmark = pytest.mark.browser

PASSWORD = "a long password"
NEW_PASSWORD = "another password"
MARKUP_NAME = "=<b>${6*7}"


def submit_form(page, form_name, *values):
    """Type `values` into the form's inputs in order, and press Enter."""
    inputs = page.get_by_role("form", name=form_name).locator("input")
    for index, value in enumerate(values):
        enter_text(inputs.nth(index), value)
    page.keyboard.press("Enter")


def expect_message(page, role, text):
    expect(page.get_by_role(role).filter(has_text=text)).to_be_visible()
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def expect_logged_in(page, name):
    expect(page.locator("#top").get_by_text(f"Log out {name}")).to_be_visible()


def switch_account(page, name, password=PASSWORD):
    page.locator("#top").get_by_text("Log out").click()
    log_in(page, name, password)
    expect_logged_in(page, name)


def create_team(page):
    open_tab(page, "Accounts")
    submit_form(page, "First admin", "Lead", PASSWORD, "mistyped")
    expect_message(page, "alert", "The two passwords differ.")
    submit_form(page, "First admin", "Lead", PASSWORD, PASSWORD)
    expect_logged_in(page, "Lead")
    for name in ("Ann", MARKUP_NAME):
        submit_form(page, "New account", name, PASSWORD)
        expect_message(page, "status", f"Added {name}.")
    submit_form(page, "New account", "ann", PASSWORD)
    expect_message(page, "alert", "already an account called Ann")
    expect(page.get_by_role("list", name="Accounts").locator(".name")).to_have_text(
        [MARKUP_NAME, "Ann", "Lead"]
    )
    expect(page.get_by_role("button", name="Remove Lead")).to_have_count(0)


def correct_and_check_segment(page, data_directory, tmp_path):
    workspace = Workspace(Settings(home=data_directory))
    register_fake_model(data_directory, text="draft")
    create_recording_in_review(workspace, tmp_path)
    workspace.close()
    switch_account(page, MARKUP_NAME)
    open_tab(page, "Review")
    editor = ReviewPage(page)
    editor.submit_correction("one two three four")
    editor.expect_saved()

    switch_account(page, "Ann")
    for name in ("Import & export", "Training"):
        expect(page.get_by_role("tab", name=name)).to_be_hidden()
    for name in ("Library", "Models", "Progress", "Accounts"):
        expect(page.get_by_role("tab", name=name)).to_be_in_viewport()
    open_tab(page, "Review")
    expect(editor.textarea).to_have_value("draft")
    page.locator("#review select", has_text="Check others").select_option("second")
    expect(editor.textarea).to_have_value("one two three four")
    editor.textarea.click()
    editor.submit_correction("one two three five")
    editor.expect_saved()


def check_progress(page):
    open_tab(page, "Progress")
    rows = page.locator("#reviewers tbody tr")
    expect(rows.locator("th")).to_have_text([MARKUP_NAME, "Ann"])
    expect(rows.locator('[data-label="Segments"]')).to_have_text(["1", "0"])
    expect(rows.locator('[data-label="Checks made"]')).to_have_text(["0", "1"])
    expect(rows.locator('[data-label="Agreement"]')).to_have_text(["75.0%", "–"])
    download = download_file(page, page.get_by_role("button", name="Download CSV"))
    with download.path().open(encoding="utf-8-sig", newline="") as file:
        values = [(row["reviewer"], row["agreement_percent"]) for row in csv.DictReader(file)]
    assert values == [(f"'{MARKUP_NAME}", "75.0"), ("Ann", "")]
    select_dropdown_value(page, "Language to show", "fr")
    expect(rows).to_have_count(0)


def change_password_and_use_key(page, server):
    open_tab(page, "Accounts")
    submit_form(page, "Your password", "wrong", NEW_PASSWORD, NEW_PASSWORD)
    expect_message(page, "alert", "The current password is wrong.")
    expect(page.get_by_role("heading", name="People")).to_be_hidden()
    submit_form(page, "Your password", PASSWORD, NEW_PASSWORD, NEW_PASSWORD)
    expect_message(page, "status", "Your password is changed")

    submit_form(page, "New API key", "captions")
    key_field = page.get_by_label("Your new key")
    expect(key_field).to_be_visible()
    headers = {"Authorization": f"Bearer {key_field.input_value()}"}
    page.goto("about:blank")  # so that the restart interrupts no request
    server.kill()
    server.start()
    page.goto(server.url)
    expect_logged_in(page, "Ann")
    assert server.client.get("/config", headers=headers).is_success
    open_tab(page, "Accounts")
    page.get_by_role("button", name="Revoke captions").click()
    expect(key_field).to_have_value("")
    page.get_by_role("alertdialog").get_by_role("button", name="Revoke").click()
    expect_message(page, "status", "Revoked the key")
    assert server.client.get("/config", headers=headers).status_code == 401


def lock_out_reset_and_remove(page):
    page.locator("#top").get_by_text("Log out").click()
    for _ in range(5):
        log_in(page, "Ann", "wrong")
        expect(page.get_by_label("Password")).to_be_empty()
        expect_message(page, "alert", "The name or the password is wrong.")
    log_in(page, "Ann", NEW_PASSWORD)
    expect_message(page, "alert", "You are locked out after too many attempts. Try again in")

    log_in(page, "Lead", PASSWORD)
    expect_logged_in(page, "Lead")
    open_tab(page, "Accounts")
    page.get_by_role("button", name="Make admin: Ann").click()
    page.get_by_role("button", name="Reset password of Ann").click()
    page.keyboard.type(f"{PASSWORD}\n")
    expect_message(page, "status", "Reset the password of Ann.")
    switch_account(page, "Ann")
    open_tab(page, "Accounts")
    page.get_by_role("button", name="Remove Lead").click()
    page.get_by_role("alertdialog").get_by_role("button", name="Remove").click()
    expect(page.get_by_role("list", name="Accounts").locator(".name")).to_have_text([MARKUP_NAME, "Ann"])


def test_team_reviews_under_own_names_from_empty_data_directory(responsive_page, tmp_path):
    page = responsive_page
    with Server(tmp_path / "home") as server:
        page.goto(server.url)
        create_team(page)
        assert server.client.get("/config").status_code == 401
        correct_and_check_segment(page, tmp_path / "home", tmp_path)
        check_progress(page)


def test_passwords_logins_and_keys_are_managed_in_page(responsive_page, tmp_path):
    page = responsive_page
    workspace = Workspace(Settings(home=tmp_path / "home"))
    for name in ("Lead", "Ann", MARKUP_NAME):
        create_account(workspace, name, PASSWORD, is_admin=name == "Lead")
    workspace.close()
    with Server(workspace.directory) as server:
        page.goto(server.url)
        log_in(page, "Ann", PASSWORD)
        expect_logged_in(page, "Ann")
        change_password_and_use_key(page, server)
        lock_out_reset_and_remove(page)
