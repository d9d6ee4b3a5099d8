// The audio that no segment covers, in which a segment can be added.

/** @import { Span } from "../audio/samples.js" */
import { secondsToSamples } from "../audio/samples.js";
import { MIN_SEGMENT_SAMPLES } from "../constants.js";

const MAX_ADDED_SAMPLES = secondsToSamples(8);
const REACTION_SAMPLES = secondsToSamples(4); // a listener pauses after the missed speech, not before it

/**
 * Return the gaps between `segments`, which are in order of their start, that can hold a segment.
 * @param {{start: number, end: number}[]} segments
 * @param {number} sampleCount The length of the recording.
 */
export function listGaps(segments, sampleCount) {
  /** @type {Span[]} */
  const gaps = [];
  let coveredEnd = 0;
  for (const { start, end } of [...segments, { start: sampleCount, end: sampleCount }]) {
    if (start - coveredEnd >= MIN_SEGMENT_SAMPLES) gaps.push([coveredEnd, start]);
    coveredEnd = Math.max(coveredEnd, end);
  }
  return gaps;
}

/**
 * Return the span of a new segment in the gap that is nearest to the playhead's `position`, or null.
 * @param {Span[]} gaps
 * @param {number} position
 * @returns {Span | null}
 */
export function selectAddedSpan(gaps, position) {
  /** @param {Span} gap */
  const getDistance = ([start, end]) => Math.max(start - position, position - end);
  const gap = gaps.toSorted((left, right) => getDistance(left) - getDistance(right)).at(0);
  if (!gap || getDistance(gap) > REACTION_SAMPLES) return null;
  const start = Math.max(gap[0], Math.min(position - REACTION_SAMPLES, gap[1] - MAX_ADDED_SAMPLES));
  return [start, Math.min(gap[1], start + MAX_ADDED_SAMPLES)];
}
