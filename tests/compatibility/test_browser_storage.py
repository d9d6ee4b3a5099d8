from contextlib import closing
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

from demo.api.review import submit_reviews
from demo.auth.permissions import Role
from demo.auth.principal import Principal
from demo.server.context import AppContext
from tests.compatibility.released_data import DATA_PATH, query_database, read_json
from tests.e2e.pages import log_in
from tests.support.polling import wait_until
from tests.support.server import Server, get_chromium_options

RESTORE_SCRIPT_PATH = Path(__file__).with_name("restore-browser-storage.js")
EXPECTED_REVISIONS = [
    (9, "reviewer", "accept", "bugun havo issiq boʻldi"),
    (10, "reviewer", "overlap", "kitob stolda"),
    (11, "reviewer", "accept", "choy ichamiz xato"),
    (11, "reviewer", "undo", "choy ichamiz"),
]


@pytest.fixture
def browser_storage():
    return read_json(DATA_PATH / "browser-storage.json")


@pytest.fixture
def restored_page(data_directory, browser_storage):
    """Return a logged-in page of the real app, in a browser that holds the released storage."""
    query_database(data_directory, "DELETE FROM jobs")  # Resuming them would only slow the server down.
    with (
        Server(data_directory) as server,
        sync_playwright() as playwright,
        playwright.chromium.launch(**get_chromium_options(playwright)) as browser,
    ):
        page = browser.new_page()
        page.route("**/blank", lambda route: route.fulfill(content_type="text/html", body=""))
        page.goto(f"{server.url}/blank")
        page.evaluate(RESTORE_SCRIPT_PATH.read_text(), browser_storage)
        page.goto(server.url)
        log_in(page, "reviewer", "reviewer password")
        yield page


def list_new_revisions(data_directory):
    statement = "SELECT segment_id, reviewer, action, text FROM revisions WHERE id > 15 ORDER BY id"
    return query_database(data_directory, statement)


def test_save_endpoint_accepts_records_as_stored(settings, data_directory, browser_storage):
    records = sorted(
        browser_storage["indexedDB"]["stores"]["saves"]["records"], key=lambda record: record["made"]
    )
    context = AppContext(settings)
    with closing(context.workspace):
        principal = Principal(context, Role.REVIEWER, "reviewer", visitor_cookie=None, address="127.0.0.1")
        response = submit_reviews.handle_call(principal, {"reviewer": "", "submissions": records})
    conflict, *other_conflicts = (result["conflict"] for result in response["value"])
    assert (conflict["reason"], conflict["reviewer"]) == ("stale_version", "admin")
    assert other_conflicts == 4 * [None]
    assert list_new_revisions(data_directory) == EXPECTED_REVISIONS


@pytest.mark.browser
def test_page_recovers_unsent_saves_autosave_and_preferences(restored_page, data_directory):
    review = restored_page.locator("#review")
    textarea = review.get_by_label("Transcript", exact=True)
    expect(textarea).to_have_value("choy ichamiz xato emas", timeout=30_000)
    wait_until(lambda: list_new_revisions(data_directory) == EXPECTED_REVISIONS)
    expect(review.locator("[data-part=language]")).to_have_value("uz")
    expect(review.locator("[data-part=speed]")).to_contain_text("1.25")
    expect(review.get_by_role("checkbox")).not_to_be_checked()

    textarea.press("Enter")
    expect(review).to_contain_text("admin changed this segment first.")
    expect(review.locator("dd:visible")).to_have_text(["salom dunyo!", "Salom, dunyo."])
    review.get_by_role("button", name="Keep mine").click()
    expect(review.locator("[data-part=saveStatus]")).to_have_text("Saved")
    assert list_new_revisions(data_directory) == [
        *EXPECTED_REVISIONS,
        (11, "reviewer", "accept", "choy ichamiz xato emas"),
        (8, "reviewer", "accept", "salom dunyo!"),
    ]
