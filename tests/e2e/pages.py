"""Page objects. Text is entered with key presses: `fill()` bypasses the key handlers that can block input."""

from playwright.sync_api import expect

from tests.support.mocks.fake_space import fetch_session_cookies

VIEWPORTS = {"desktop": {"width": 1280, "height": 900}, "phone": {"width": 375, "height": 700}}


def submit_send_back_note(page, note):
    """Type `note` into the open send-back dialog, and confirm it with Enter."""
    expect(page.get_by_label("What should be corrected?")).to_be_focused()
    page.keyboard.type(note)
    page.keyboard.press("Enter")
    expect(page.get_by_role("dialog", name="Send back")).to_have_count(0)


def open_tab(page, name):
    page.get_by_role("tab", name=name, exact=True).click()


def enter_text(field, text):
    """Replace the contents of the input `field` by typing `text`, and check that it took the keys."""
    field.click()
    field.press("ControlOrMeta+a")
    if text:
        field.press_sequentially(text)
    else:
        field.press("Backspace")  # only here: in an empty multiselect it would remove the last choice
    expect(field).to_have_value(text)


def log_in(page, name, password):
    """Submit the login page's form."""
    enter_text(page.locator("#login-page").get_by_label("Name"), name)
    enter_text(page.get_by_label("Password"), password)
    page.keyboard.press("Enter")


def select_dropdown_value(page, label, value):
    """Type `value` into the Gradio dropdown with `label`, and confirm it."""
    field = page.get_by_label(label, exact=True)
    enter_text(field, value)
    field.press("Enter")


def sign_in(page, server, username):
    """Sign in to the mock Space `server` with Hugging Face, and load its page."""
    cookies = fetch_session_cookies(server.url, username)
    page.context.clear_cookies()
    page.context.add_cookies(
        [{"name": name, "value": value, "url": server.url} for name, value in cookies.items()]
    )
    page.goto(server.url)


def download_file(page, control):
    """Click `control`, and return the Download that it starts."""
    with page.expect_download() as download_info:
        control.click()
    return download_info.value


def open_review_page(page, url):
    """Load the app at `url`, open the Review tab, and wait for a segment."""
    page.goto(url)
    open_tab(page, "Review")
    return ReviewPage(page)


class ReviewPage:
    """The Review tab. The constructor waits until a segment is open and its text box has the focus."""

    def __init__(self, page):
        self.page = page
        self.textarea = page.get_by_label("Transcript", exact=True)
        expect(self.textarea).to_be_focused()

    def get_part(self, name):
        return self.page.locator(f"#review [data-part={name}]")

    def press_keys(self, *keys):
        for key in keys:
            self.page.keyboard.press(key)

    def type_text(self, text):
        self.page.keyboard.type(text)

    def submit_correction(self, text):
        """Replace the open segment's text with `text`, and save it."""
        self.press_keys("Alt+x")
        self.type_text(text)
        self.press_keys("Enter")

    def move_cursor(self, offset):
        self.press_keys("Home", *["ArrowRight"] * offset)

    def expect_open_segment(self, segment):
        expect(self.textarea).to_have_attribute("data-segment", str(segment.id))

    def expect_saved(self):
        expect(self.get_part("saveStatus")).to_have_text("Saved")

    def wait_for_playback(self, index=0):
        """Return the probe's record of playback number `index`, once it is audible."""
        return self.page.wait_for_function(f"probe.playbacks[{index}]").json_value()

    def capture_playback(self, key):
        """Press `key`, and return the probe's record of the playback that it starts."""
        index = self.page.evaluate("probe.playbacks.length")
        self.press_keys(key)
        return self.wait_for_playback(index)
