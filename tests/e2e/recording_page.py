"""The page object of the Recording tab."""

from playwright.sync_api import expect

from tests.e2e.pages import ReviewPage

WORD_CENTER_SCRIPT = """(element, word) => {
  const node = document.createTreeWalker(element, NodeFilter.SHOW_TEXT).nextNode();
  const range = new Range();
  range.setStart(node, node.data.indexOf(word));
  range.setEnd(node, node.data.indexOf(word) + word.length);
  const { x, y, width, height } = range.getClientRects()[0];
  return [x + width / 2, y + height / 2];
}"""
HIGHLIGHT_SCRIPT = """([segmentId, word]) => [...CSS.highlights.get("earmark-playing-word")].some((range) =>
  range.toString() === word && range.startContainer.parentElement.closest(`[data-id="${segmentId}"]`))"""


def open_recording_page(page, url, recording_id, segment_id=None):
    """Load the address of a recording, and wait for its transcript."""
    page.goto(f"{url}/?recording={recording_id}" + (f"&segment={segment_id}" if segment_id else ""))
    return RecordingPage(page)


class RecordingPage(ReviewPage):
    """The Recording tab, which shares the Review tab's keys. The constructor waits for the transcript."""

    def __init__(self, page):
        self.page = page
        self.root = page.locator("#recording")
        self.textarea = self.root.get_by_label("Segment text")
        self.segments = self.root.locator(".segment")
        expect(self.get_part("transcript")).to_be_visible()

    def get_part(self, name):
        return self.root.locator(f"[data-part={name}]")

    def get_button(self, name):
        return self.root.get_by_role("button", name=name)

    def get_segment(self, segment):
        return self.root.locator(f'.segment[data-id="{segment.id}"]')

    def locate_word(self, segment, word):
        """Return the viewport coordinates of the center of `word` in `segment`."""
        element = self.get_segment(segment)
        element.scroll_into_view_if_needed()
        return element.evaluate(WORD_CENTER_SCRIPT, word)

    def click_word(self, segment, word):
        self.page.mouse.click(*self.locate_word(segment, word))

    def wait_for_highlight(self, segment, word):
        self.page.wait_for_function(HIGHLIGHT_SCRIPT, arg=[segment.id, word])

    def expect_paused(self):
        expect(self.get_part("playLabel")).to_have_text("Play")
