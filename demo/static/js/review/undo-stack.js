// The decisions, boundary edits and speaker changes of one session, which are undone in reverse order.

/** @import { ClientIdentity } from "../sync/client-id.js" */
/** @import { AutosaveRecord } from "../sync/database.js" */
/** @import { SegmentView } from "../types.js" */
/** @import { QueueEntry } from "./segment-queue.js" */
/** @import { ReviewSession } from "./session.js" */
import { RpcError } from "../lib/rpc.js";
import { notifySpeakerChange } from "../speakers/events.js";
import { createSegmentText } from "../sync/database.js";
import { formatBoundaryRejection } from "./boundary-rejections.js";

/** @typedef {{entry: QueueEntry, idempotencyKey: string, segmentBefore: SegmentView}} DecisionRecord */
/** @typedef {{entry: QueueEntry, speakerEditId: number, speakerBefore: string | null}} SpeakerRecord */

/**
 * @typedef {object} BoundaryEditRecord
 * @property {string} editId
 * @property {number} openedId The source segment that was open.
 * @property {number[]} sourceIds
 * @property {AutosaveRecord[]} typedRecords The unsubmitted text that the source segments had.
 */

/** @typedef {DecisionRecord | BoundaryEditRecord | SpeakerRecord} UndoRecord */

export class UndoStack {
  /** @type {UndoRecord[]} */
  #records = [];
  #session;
  #client;

  /**
   * @param {ReviewSession} session
   * @param {ClientIdentity} client
   */
  constructor(session, client) {
    this.#session = session;
    this.#client = client;
  }

  /** @param {UndoRecord} record */
  pushRecord(record) {
    this.#records.push(record);
  }

  clear() {
    this.#records = [];
  }

  /**
   * Remove the decisions and speaker changes of `segmentIds`.
   * @param {number[]} segmentIds
   */
  clearSegments(segmentIds) {
    this.#records = this.#records.filter(
      (record) => !("entry" in record && segmentIds.includes(record.entry.id)),
    );
  }

  /**
   * Undo the last action. A decision is undone synchronously, so that no following key press is lost.
   * @returns {Promise<void> | undefined} A promise if the undo waits for the server.
   */
  undoLastAction() {
    const record = this.#records.at(-1);
    if (!record) throw new Error("There is nothing to undo.");
    if ("editId" in record) return this.#undoBoundaryEdit(record);
    if ("speakerEditId" in record) return this.#undoSpeakerChange(record);
    this.#records.pop();
    this.#undoDecision(record);
    return undefined;
  }

  /**
   * Revert a decision, and open its segment with the submitted text as unsubmitted text.
   * @param {DecisionRecord} record
   */
  #undoDecision({ entry: submittedEntry, idempotencyKey, segmentBefore }) {
    const { autosave, outbox, queue, login, reviewer } = this.#session;
    const entry = queue.findEntries(submittedEntry.id).at(0) ?? submittedEntry; // it may have been reloaded
    const { text, status, decision, author, alignment_issue } = segmentBefore;
    const editedText = autosave.getText(entry.segment);
    const version = outbox.add({
      ...createSegmentText(entry.segment, { text, base: entry.segment.version, login }),
      action: "undo",
      reviewer,
      undoes: idempotencyKey,
    });
    entry.updateSegment({ text, status, decision, author, alignment_issue, version });
    autosave.saveText(entry.segment, editedText, version);
    queue.updateNeighbors(entry.segment);
    queue.reopen(entry);
  }

  /** @param {UndoRecord} record */
  #removeRecord(record) {
    this.#records = this.#records.filter((other) => other !== record);
  }

  /** @param {SpeakerRecord} record It stays on the stack if the server does not respond. */
  async #undoSpeakerChange(record) {
    const { queue, callRpc } = this.#session;
    try {
      await callRpc("undo_speaker_edit", { edit_id: record.speakerEditId });
    } catch (error) {
      if (error instanceof RpcError) this.#removeRecord(record);
      throw error;
    }
    this.#removeRecord(record);
    const entry = queue.findEntries(record.entry.id).at(0) ?? record.entry;
    entry.updateSegment({ speaker: record.speakerBefore });
    queue.reopen(entry);
    notifySpeakerChange();
  }

  /** @param {BoundaryEditRecord} record It stays on the stack if the server does not respond. */
  async #undoBoundaryEdit(record) {
    const { outbox, queue, callRpc, reviewer } = this.#session;
    await outbox.flush();
    const params = { reviewer, edit_id: record.editId, client_id: this.#client.id };
    const { segments, replaced_segment_ids, rejection } = await callRpc("undo_boundary_edit", params);
    this.#removeRecord(record);
    if (rejection) {
      this.clearSegments(record.sourceIds);
      throw new Error(formatBoundaryRejection("undo", rejection));
    }
    this.#restoreTypedText(record, segments, replaced_segment_ids);
    queue.replaceSegments(replaced_segment_ids, segments);
    if (segments[0].id !== record.openedId) queue.advance(); // it was merged with the previous segment
    for (const other of this.#records) {
      // The restored segments have new versions, on which the undo of an earlier decision must be based.
      if ("entry" in other) other.entry = queue.findEntries(other.entry.id).at(0) ?? other.entry;
    }
  }

  /**
   * Give `restoredSegments` their unsubmitted text back. Text that was typed after the edit moves to the
   * segment that is opened, so that it is not lost.
   * @param {BoundaryEditRecord} record
   * @param {SegmentView[]} restoredSegments
   * @param {number[]} replacedIds
   */
  #restoreTypedText({ openedId, typedRecords }, restoredSegments, replacedIds) {
    const { autosave, queue } = this.#session;
    const texts = new Map(typedRecords.map(({ segment, text }) => [segment, text]));
    if (replacedIds.some((id) => autosave.getRecord(id))) {
      const currentTexts = replacedIds.map(
        (id) => autosave.getRecord(id)?.text ?? queue.findEntries(id).at(0)?.segment.text ?? "",
      );
      texts.set(openedId, currentTexts.join(" "));
    }
    for (const id of replacedIds) autosave.discard(id);
    for (const segment of restoredSegments) autosave.saveText(segment, texts.get(segment.id) ?? segment.text);
  }
}
