// The reviewer's position in the queue. It is in sessionStorage, because each browser tab has its own.

/** @import { SegmentQueue } from "./segment-queue.js" */

const STORAGE_KEY = "earmark.position";

/** @typedef {{language: string, recordingId: number | null, segmentId: number | null}} QueuePosition */

/** @returns {QueuePosition | null} */
export function loadPosition() {
  return JSON.parse(sessionStorage.getItem(STORAGE_KEY) ?? "null");
}

/**
 * Store the position of `queue`. A finished recording is not resumed.
 * @param {SegmentQueue} queue
 */
export function savePosition({ filter, recordingId, current, isRecordingFinished }) {
  if (!filter) return;
  /** @type {QueuePosition} */
  const position = {
    language: filter.language,
    recordingId: isRecordingFinished ? null : recordingId,
    segmentId: current?.id ?? null,
  };
  sessionStorage.setItem(STORAGE_KEY, JSON.stringify(position));
}
