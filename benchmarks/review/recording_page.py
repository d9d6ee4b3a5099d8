"""The time until a three-hour recording is readable, and the longest frames while scrolling and typing."""

import itertools
import math

import soundfile
from playwright.sync_api import Page, sync_playwright

from annotate.corpus.segments import create_segment, set_segment_text
from annotate.workspace import Workspace
from benchmarks.harness import Results, get_long_call_path, read_utterances
from benchmarks.review.seed_database import create_temporary_workspace
from earmark.audio.samples import Span, to_samples
from earmark.formats.manifest import Split
from earmark.transcript import Word
from storage.tables import Draft, Recording, SegmentStatus
from tests.support.server import Server, get_chromium_options

SEGMENT_SAMPLES = to_samples(5)
WORDS_PER_SEGMENT = 14
SEGMENTS_PER_TURN = 3
SCROLL_STEP_COUNT = 300
SCROLL_STEP_PX = 400
TYPED_TEXT = " and a correction"
TYPED_SEGMENT_COUNT = 20
KEY_INTERVAL_MS = 40

# `readableTime` is the start of the frame after the first one that has text. Times are in ms.
PROBE_SCRIPT = """
window.probe = { clickTime: 0, readableTime: 0, maxFrameMs: 0 };
addEventListener("click", (event) => { probe.clickTime ||= event.timeStamp; }, { capture: true });
let previousTime = 0;
let hasText = false;
requestAnimationFrame(function recordFrame() {
  const time = performance.now();
  probe.maxFrameMs = Math.max(probe.maxFrameMs, time - previousTime);
  previousTime = time;
  if (hasText) probe.readableTime ||= time;
  hasText ||= document.querySelector("#recording .segment") !== null;
  requestAnimationFrame(recordFrame);
});
"""


def measure_recording_page(hours: float = 3) -> Results:
    """Open a recording of `hours` from the Library and by its address, scroll through it, and correct it."""
    with create_temporary_workspace() as workspace:
        segment_count = _seed_recording(workspace, to_samples(3600 * hours))
        with Server(workspace.directory) as server, sync_playwright() as playwright:
            page = playwright.chromium.launch(**get_chromium_options(playwright)).new_page()
            page.add_init_script(PROBE_SCRIPT)
            page.goto(server.url)
            page.get_by_role("tab", name="Library").click()
            link = page.locator("#library a[href*='recording=']").first
            link.wait_for()
            page.wait_for_timeout(15_000)  # the server imports its model libraries after it starts
            page.evaluate("probe.clickTime = 0")
            link.click()
            open_ms = _wait_until_readable(page) - page.evaluate("probe.clickTime")
            page.reload()
            return {
                "segments": segment_count,
                "readable_after_click_ms": round(open_ms),
                "readable_after_reload_ms": round(_wait_until_readable(page)),
                "scrolling_max_frame_ms": _measure_scrolling(page),
                "typing_max_frame_ms": _measure_typing(page),
            }


def _seed_recording(workspace: Workspace, sample_count: int) -> int:
    """Store repeated telephone audio with real text and word times, and return the number of segments."""
    call = soundfile.read(get_long_call_path(), dtype="float32")[0]
    repeat_count = math.ceil(sample_count / len(call))
    recording = Recording(
        file_name=workspace.audio_store.write_audio(itertools.repeat(call, repeat_count), peak_amplitude=1),
        display_name="long.flac",
        content_hash="long",
        sample_count=repeat_count * len(call),
        language="en",
        model_names=["model"],
    )
    texts = itertools.cycle(" ".join(entry.text or "" for entry in read_utterances("en-long-calls")).split())
    word_samples = SEGMENT_SAMPLES // WORDS_PER_SEGMENT
    starts = range(0, sample_count - SEGMENT_SAMPLES + 1, SEGMENT_SAMPLES)
    with workspace.database.write() as session:
        for index, start in enumerate(starts):
            segment = create_segment(
                recording,
                Span(start, start + SEGMENT_SAMPLES),
                speaker=f"Voice {index // SEGMENTS_PER_TURN % 2}",
                split=Split.TRAIN,
                status=SegmentStatus.UNREVIEWED,
            )
            word_starts = [start + word_index * word_samples for word_index in range(WORDS_PER_SEGMENT)]
            words = [Word(next(texts), sample, sample + word_samples, 0.9) for sample in word_starts]
            set_segment_text(segment, " ".join(word.text for word in words))
            segment.drafts.append(
                Draft(model="model", language="en", model_languages=["en"], text=segment.text, words=words)
            )
            session.add(segment)
    return len(starts)


def _wait_until_readable(page: Page) -> float:
    """Return the time in ms from the start of navigation until the transcript has been painted."""
    return float(page.wait_for_function("probe.readableTime").json_value())


def _measure_scrolling(page: Page) -> int:
    page.wait_for_timeout(3000)  # Gradio builds the other tabs after the page has loaded
    page.locator("#recording .transcript").hover()
    page.evaluate("probe.maxFrameMs = 0")
    for _ in range(SCROLL_STEP_COUNT):
        page.mouse.wheel(0, SCROLL_STEP_PX)
        page.wait_for_timeout(16)
    return round(float(page.evaluate("probe.maxFrameMs")))


def _measure_typing(page: Page) -> int:
    """Correct and save TYPED_SEGMENT_COUNT segments while they play, and return the longest frame in ms."""
    page.get_by_role("button", name="Next unreviewed").click()
    page.wait_for_timeout(1000)
    page.evaluate("probe.maxFrameMs = 0")
    for _ in range(TYPED_SEGMENT_COUNT):
        page.keyboard.type(TYPED_TEXT, delay=KEY_INTERVAL_MS)
        page.keyboard.press("Enter")
    max_frame_ms = round(float(page.evaluate("probe.maxFrameMs")))
    page.get_by_text(f"· {TYPED_SEGMENT_COUNT} of ").wait_for()  # fails unless every Enter saved a segment
    return max_frame_ms
