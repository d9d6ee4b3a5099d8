// Switching between tabs, and the address of a recording. Gradio builds a tab only when it is first opened.

import { BrowserDatabase } from "../sync/database.js";
import { createElement } from "./dom.js";
import { loadPreference } from "./preferences.js";

/** @typedef {{language: string, recordingId?: number, segmentId?: number}} ReviewTarget */
/** @typedef {{recordingId: number, segmentId?: number | null}} RecordingTarget */

// Query parameters, not a fragment: Hugging Face sign-in keeps only those.
const RECORDING_PARAMETER = "recording";
const SEGMENT_PARAMETER = "segment";
const RECORDING_REQUEST_EVENT = "earmark:open-recording";

/** @type {ReviewTarget | null} */
let pendingReviewTarget = null;

/** @param {string} tabId The `id` of a tab in demo/ui/layout.py. */
export function openTab(tabId) {
  getTabButton(tabId).click();
}

/** @param {string} tabId */
function getTabButton(tabId) {
  // Gradio has no client API for selecting a tab; `data-tab-id` is its own attribute.
  const button = document.querySelector(`#tabs button[data-tab-id="${tabId}"]`);
  if (!(button instanceof HTMLElement)) throw new Error(`The page has no tab with ID "${tabId}".`);
  return button;
}

/** @param {ReviewTarget} target */
export function openInReview(target) {
  pendingReviewTarget = target;
  openTab("review");
}

/** Return the target of the last `openInReview` call, and clear it. */
export function consumeReviewTarget() {
  const target = pendingReviewTarget;
  pendingReviewTarget = null;
  return target;
}

/**
 * Return the page's address with `target` as its recording, or with no recording if `target` is null.
 * @param {RecordingTarget | null} target
 */
export function buildRecordingUrl(target) {
  const url = new URL(location.href);
  url.searchParams.delete(RECORDING_PARAMETER);
  url.searchParams.delete(SEGMENT_PARAMETER);
  if (target) url.searchParams.set(RECORDING_PARAMETER, String(target.recordingId));
  if (target?.segmentId) url.searchParams.set(SEGMENT_PARAMETER, String(target.segmentId));
  return url.href;
}

/**
 * Return the recording that the page's address names, or null.
 * @returns {RecordingTarget | null}
 */
export function getRecordingTarget() {
  const parameters = new URLSearchParams(location.search);
  const [recordingId, segmentId] = [RECORDING_PARAMETER, SEGMENT_PARAMETER].map((name) =>
    /^\d{1,15}$/.test(parameters.get(name) ?? "") ? Number(parameters.get(name)) : null,
  );
  return recordingId === null ? null : { recordingId, segmentId };
}

/**
 * Show a recording's page, at the segment `target.segmentId` if there is one.
 * @param {RecordingTarget} target
 */
export function openRecording(target) {
  history.replaceState(null, "", buildRecordingUrl(target));
  openTab("recording");
  dispatchEvent(new Event(RECORDING_REQUEST_EVENT));
}

/**
 * Call `onRequest` after each `openRecording` call.
 * @param {() => void} onRequest
 * @param {AbortSignal} signal Removes the listener.
 */
export function observeRecordingRequests(onRequest, signal) {
  addEventListener(RECORDING_REQUEST_EVENT, onRequest, { signal });
}

/**
 * Create a link to a recording's page. It can also be copied, or opened in a new browser tab.
 * @param {RecordingTarget} target
 * @param {import("./dom.js").Attributes} attributes
 * @param {import("./dom.js").Children} children
 */
export function createRecordingLink(target, attributes, ...children) {
  const link = createElement("a", { ...attributes, href: buildRecordingUrl(target) }, children);
  link.addEventListener("click", (event) => {
    if (event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    openRecording(target);
  });
  return link;
}

/**
 * Open the recording that the address names. Otherwise open the Review tab, if it was open before the page
 * loaded or if the outbox is not empty. A tab that the user has selected meanwhile stays selected.
 */
export async function restoreReviewTab() {
  const hasRecording = getRecordingTarget() !== null;
  if (!(hasRecording || loadPreference("reviewing") || (await hasOutboxRecords()))) return;
  if (getTabButton("transcribe").ariaSelected !== "false") openTab(hasRecording ? "recording" : "review");
}

async function hasOutboxRecords() {
  const database = await BrowserDatabase.open();
  const records = await database.getAll("saves");
  return records.length > 0;
}
