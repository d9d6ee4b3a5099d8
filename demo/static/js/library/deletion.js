// Deleting recordings, after a warning of what is lost with them.

/** @import { CallRpc } from "../lib/rpc.js" */
/** @import { AffectedRun, LibraryRpc } from "../types.js" */
import { confirmAction } from "../lib/dialogs.js";
import { createElement } from "../lib/dom.js";
import { formatCount } from "../lib/format.js";

const DELETION_TIMEOUT_MS = 300_000; // deletion rewrites the search index, and waits for runs to stop

/**
 * Ask for confirmation, and return whether the recordings were deleted.
 * @param {HTMLElement} root
 * @param {CallRpc<LibraryRpc>} callRpc
 * @param {number[]} recordingIds
 * @param {string} [name] The name to show instead of the number of recordings.
 */
export async function confirmAndDelete(root, callRpc, recordingIds, name) {
  const params = { recording_ids: recordingIds };
  const { completed_count, affected_runs } = await callRpc("preview_deletion", params);
  const subject = name ? createElement("bdi", {}, name) : formatCount(recordingIds.length, "recording");
  const segments = formatCount(completed_count, "reviewed segment");
  const message = [
    createElement("p", {}, "Delete ", subject, `, with the audio and ${segments}? This cannot be undone.`),
    affected_runs.map(createRunWarning),
  ];
  if (!(await confirmAction(root, { message, confirmLabel: "Delete" }))) return false;
  await callRpc("delete_recordings", params, DELETION_TIMEOUT_MS);
  return true;
}

/** @param {AffectedRun} run */
function createRunWarning({ name, is_running }) {
  const consequence = is_running
    ? `This also stops the training run ${name} and deletes its progress.`
    : `This also deletes the progress of the training run ${name}, so it cannot be resumed.`;
  return createElement("p", { class: "error-message" }, consequence);
}
