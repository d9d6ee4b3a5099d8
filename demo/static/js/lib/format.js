// Formatting values for display.

/** @import { SegmentStatus } from "../types.js" */
import { SAMPLE_RATE } from "../constants.js";

/** @type {Record<SegmentStatus, string>} */
export const STATUS_LABELS = {
  outside: "not in review",
  waiting: "awaiting a draft",
  new: "not reviewed",
  corrected: "corrected",
  approved: "approved",
  no_speech: "flagged: no speech",
  overlap: "flagged: overlap",
  other_language: "flagged: other language",
  unsure: "flagged: unsure",
  retired: "split, merged or resized",
};

/**
 * Format a position or duration as m:ss or h:mm:ss.
 * @param {number} sampleCount
 */
export function formatTimestamp(sampleCount) {
  const totalSeconds = Math.floor(sampleCount / SAMPLE_RATE);
  const hours = Math.floor(totalSeconds / 3600);
  const minutes = Math.floor(totalSeconds / 60) % 60;
  const seconds = String(totalSeconds % 60).padStart(2, "0");
  return hours > 0 ? `${hours}:${String(minutes).padStart(2, "0")}:${seconds}` : `${minutes}:${seconds}`;
}

/** @param {number} unixSeconds */
export function formatDateTime(unixSeconds) {
  return new Date(unixSeconds * 1000).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" });
}

/**
 * @param {number} count
 * @param {string} noun In the singular.
 */
export function formatCount(count, noun) {
  return `${count.toLocaleString()} ${noun}${count === 1 ? "" : "s"}`;
}

/** @param {number} fraction */
export function formatPercent(fraction) {
  return `${(100 * fraction).toFixed(1)}%`;
}

/**
 * Join the non-empty items of a line of details.
 * @param {(string | false | null | undefined)[]} details
 */
export function joinDetails(details) {
  return details.filter(Boolean).join(" · ");
}

/**
 * Return the `lang` and `dir` attributes for text in a language.
 * @param {string} code
 * @param {{is_right_to_left: boolean} | undefined} language
 */
export function getLanguageAttributes(code, language) {
  return { lang: code, dir: language?.is_right_to_left ? "rtl" : "ltr" };
}

/**
 * @param {number} completedBytes
 * @param {number} totalBytes
 */
export function formatDownloadProgress(completedBytes, totalBytes) {
  /** @param {number} bytes */
  const formatMegabytes = (bytes) => Math.round(bytes / 1e6).toLocaleString();
  return `${formatMegabytes(completedBytes)} of ${formatMegabytes(totalBytes)} MB`;
}

/**
 * Return the last component of a model's path or Hub ID.
 * @param {string} model
 */
export function formatModelName(model) {
  return model.split(/[\\/]/).at(-1) ?? model;
}
