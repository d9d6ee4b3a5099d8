// A segment that matches the search text.

/** @import { SearchHit } from "../types.js" */
import { wrapWithErrorDisplay } from "../lib/component.js";
import { createButton, createElement } from "../lib/dom.js";
import { formatTimestamp, STATUS_LABELS } from "../lib/format.js";
import { createRecordingLink, openInReview, openRecording } from "../lib/navigation.js";

/**
 * @param {SearchHit} hit
 * @param {HTMLElement} alert
 */
export function createSearchResult(hit, alert) {
  const { recording_name, text, language, status } = hit;
  const target = { recordingId: hit.recording_id, segmentId: hit.segment_id };
  const timestamp = formatTimestamp(hit.start);
  const location = `${recording_name} at ${timestamp}`;
  const link = createRecordingLink(target, {}, createElement("bdi", {}, recording_name));
  const openSegment = wrapWithErrorDisplay(alert, () => openRecording(target));
  const reviewSegment = wrapWithErrorDisplay(alert, () =>
    openInReview({ language, segmentId: hit.segment_id }),
  );
  return createElement(
    "li",
    {},
    createElement("div", { class: "muted" }, link, ` · ${timestamp} · ${STATUS_LABELS[status]}`),
    // "auto" follows the first letter, which in Sorani text may be that of a Latin word.
    createElement("p", { lang: language, dir: hit.is_right_to_left ? "rtl" : "auto" }, text),
    createElement(
      "div",
      { class: "row" },
      createButton("Open", openSegment, { "aria-label": `Open ${location}` }),
      status !== "outside" && createButton("Review", reviewSegment, { "aria-label": `Review ${location}` }),
    ),
  );
}
