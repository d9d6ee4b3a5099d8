// Positions and durations are integer sample counts on the recording's timeline, as on the server.

import { SAMPLE_RATE } from "../constants.js";

/** @typedef {[start: number, end: number]} Span */

/** @param {number} seconds */
export function secondsToSamples(seconds) {
  return Math.round(seconds * SAMPLE_RATE);
}

/**
 * @param {number} value
 * @param {number} min
 * @param {number} max
 */
export function clamp(value, min, max) {
  return Math.min(max, Math.max(min, value));
}
