// Underlines the low-confidence words of the unreviewed segments that are in the viewport.

/** @import { TranscriptEditor } from "./transcript-editor.js" */
import { debounce } from "../lib/timers.js";

const HIGHLIGHT_NAME = "earmark-low-confidence";
const UPDATE_DELAY_MS = 150; // so that fast scrolling fetches nothing

/**
 * Return a function to call whenever the transcript has changed or scrolled.
 * @param {TranscriptEditor} editor
 * @param {HTMLInputElement} checkbox Turns the marks on and off.
 */
export function createConfidenceMarker(editor, checkbox) {
  const { queue, transcript, wordTimes } = editor;
  let latestUpdateId = 0;
  return debounce(async () => {
    latestUpdateId += 1;
    const updateId = latestUpdateId;
    const [start, end] = (checkbox.checked && transcript.getVisibleSpan()) || [0, 0];
    const entries = queue.entries.filter(
      ({ segment, isDecided }) => !isDecided && segment.end > start && segment.start < end,
    );
    await Promise.all(entries.map((entry) => wordTimes.loadWords(entry)));
    if (updateId !== latestUpdateId) return;
    const ranges = entries.flatMap((entry) =>
      wordTimes
        .listLowConfidenceWords(entry, editor.getText(entry))
        .map((word) => transcript.createRange(entry, word)),
    );
    CSS.highlights.set(HIGHLIGHT_NAME, new Highlight(...ranges));
  }, UPDATE_DELAY_MS);
}
