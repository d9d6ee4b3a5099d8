// The messages for a rejected split, merge or resize.

/** @import { BoundaryRejection } from "../types.js" */
import { MAX_SEGMENT_SAMPLES, MIN_SEGMENT_SAMPLES, SAMPLE_RATE } from "../constants.js";

const OUTCOMES = { split: "Not split.", merge: "Not merged.", resize: "Not moved.", undo: "Not undone." };

/** @typedef {keyof typeof OUTCOMES} BoundaryOperation */

/** @type {Record<BoundaryRejection, string>} */
const REASONS = {
  segment_changed: "This segment has been changed in another tab or by another reviewer.",
  segment_leased: "This segment is open in another tab or with another reviewer.",
  no_neighbor: "This recording has no segment on that side.",
  neighbor_not_queued: "The other segment has not been sent to review.",
  neighbor_awaiting_draft: "The other segment has no draft yet. Merge them when it has one.",
  neighbor_leased: "The other segment is open in another tab or with another reviewer.",
  different_split:
    "The two segments are in different dataset splits. Some audio is held out to measure the model, " +
    "and must stay apart from the audio that trains it. Correct each segment separately.",
  different_speaker: "The two segments have different speakers. If one person speaks, set the speaker first.",
  different_language: "The two segments are in different languages.",
  outside_recording: "A segment cannot extend outside its recording.",
  too_short: `A segment must be at least ${MIN_SEGMENT_SAMPLES / SAMPLE_RATE} s long.`,
  too_long: `The segment would be longer than ${MAX_SEGMENT_SAMPLES / SAMPLE_RATE} s. Split it first.`,
  overlaps_segment: "That audio belongs to an adjacent segment. Merge the two instead.",
  overlaps_other_split: "That audio has been in another dataset split, and audio never changes split.",
};

/**
 * @param {BoundaryOperation} operation
 * @param {BoundaryRejection} rejection
 */
export function formatBoundaryRejection(operation, rejection) {
  return `${OUTCOMES[operation]} ${REASONS[rejection]}`;
}
