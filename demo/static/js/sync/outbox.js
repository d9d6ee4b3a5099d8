// The durable queue of review submissions. Each is written to IndexedDB, and then sent until the server
// responds. The server deduplicates by idempotency key, so each is applied exactly once.

/** @import { SubmissionConflict, SubmissionResult } from "../types.js" */
/** @import { BrowserDatabase, OutboxRecord, StoredConflict, StoreUpdate, Submission } from "./database.js" */
import { VISITOR_MAX_BODY_BYTES } from "../constants.js";
import { RpcError } from "../lib/rpc.js";
import { resolveWithin, sleep } from "../lib/timers.js";
import { generateId } from "./database.js";

export const RETRY_DELAY_MS = 1000;
export const MAX_BATCH_SIZE = 50;
const FLUSH_CHECK_INTERVAL_MS = 100;
const REQUEST_OVERHEAD_BYTES = 2000; // the envelope and the reviewer's name

/** @typedef {OutboxRecord & {refusal: StoredConflict}} ConflictedRecord */

/**
 * @param {Pick<SubmissionConflict, "reason" | "reviewer">} conflict
 * @returns {string}
 */
export function formatConflict({ reason, reviewer }) {
  switch (reason) {
    case "recording_deleted":
      return "Its recording has been deleted.";
    case "segment_superseded":
      return "This segment has been split, merged or resized.";
    case "different_data_directory":
      return "It was typed for another data directory.";
    case "different_login":
      return `It was typed while ${reviewer} was logged in.`;
    case "stale_version":
      return `${reviewer ?? "Someone"} changed this segment first.`;
    case "own_correction":
      return "It is your own correction, so another reviewer has to check it.";
    case "not_corrected":
      return "This segment no longer has a correction to check.";
    case "nothing_to_undo":
      return "The save that it undoes is not on the server.";
    case "malformed":
      return "It is too long or not valid, so the server cannot store it. Copy any text that you need.";
  }
}

/** @param {OutboxRecord[]} records */
export function estimateRequestBytes(records) {
  return new TextEncoder().encode(JSON.stringify(records)).length + REQUEST_OVERHEAD_BYTES;
}

export class Outbox {
  /** @type {OutboxRecord[]} In submission order. */
  #records = [];
  /** @type {Promise<void> | null} */
  #sendLoop = null;
  /** @type {unknown} */
  #lastError = null;
  #savedCount = 0;
  #rejectedBatchCount = 0;
  #database;
  #submitBatch;
  #onChange;
  #onStorageError;

  /**
   * @param {object} dependencies
   * @param {BrowserDatabase} dependencies.database
   * @param {(batch: OutboxRecord[]) => Promise<SubmissionResult[]>} dependencies.submitBatch
   * @param {() => void} dependencies.onChange
   * @param {(error: unknown) => void} dependencies.onStorageError
   */
  constructor({ database, submitBatch, onChange, onStorageError }) {
    this.#database = database;
    this.#submitBatch = submitBatch;
    this.#onChange = onChange;
    this.#onStorageError = onStorageError;
  }

  /** Records to which the server has not responded. */
  get pendingRecords() {
    return this.#records.filter((record) => !record.refusal);
  }

  /** Records that the server rejected. They stay until the reviewer resolves the conflict. */
  get conflictedRecords() {
    return /** @type {ConflictedRecord[]} */ (this.#records.filter((record) => record.refusal));
  }

  /** The error of the last request, or null if it succeeded. */
  get lastError() {
    return this.#lastError;
  }

  /** The number of submissions that the server has saved since the page loaded. */
  get savedCount() {
    return this.#savedCount;
  }

  /** Load the records that earlier pages left, and start sending them. */
  async restore() {
    const records = await this.#database.getAll("saves");
    this.#records = records.toSorted((left, right) => left.made - right.made);
    this.#startSending();
  }

  /**
   * Store and send `submission`. Returns its idempotency key, which is the segment's next version.
   * @param {Submission & {refusal?: StoredConflict}} submission With `refusal` it is displayed, not sent.
   * @param {StoreUpdate} [additionalUpdate] Applied in the same transaction.
   */
  add(submission, additionalUpdate) {
    const record = {
      ...submission,
      text: submission.text.toWellFormed(), // the server cannot encode a lone surrogate
      token: generateId(),
      // Strictly increasing, even if the clock is not, because `restore` sorts by it.
      made: Math.max(Date.now(), (this.#records.at(-1)?.made ?? 0) + 1),
    };
    this.#records.push(record);
    this.#write((stores) => {
      stores.saves.put(record);
      additionalUpdate?.(stores);
    });
    this.#startSending();
    return record.token;
  }

  /**
   * Resolve a conflict by submitting the record again on top of the server's revision.
   * Returns the new idempotency key.
   * @param {ConflictedRecord} record
   * @param {string | null} login The account that is logged in now.
   * @param {string} reviewer The reviewer's current name.
   */
  resubmit(record, login, reviewer) {
    const { refusal, ...submission } = record;
    const base = refusal.theirs?.version ?? null;
    const action = refusal.isCheckRejected ? "accept" : submission.action;
    return this.add({ ...submission, action, login, reviewer, base }, this.#detach(record));
  }

  /**
   * Resolve a conflict by deleting the record.
   * @param {ConflictedRecord} record
   */
  discard(record) {
    this.#write(this.#detach(record));
    this.#onChange();
  }

  /** Wait until the server has responded to every record. Throws if a request fails; retries continue. */
  async flush() {
    while (this.pendingRecords.length > 0) {
      await resolveWithin(this.#startSending(), FLUSH_CHECK_INTERVAL_MS);
      if (this.#lastError) throw this.#lastError;
    }
  }

  #startSending() {
    this.#onChange();
    this.#sendLoop ??= this.#sendPendingRecords().finally(() => {
      this.#sendLoop = null;
    });
    return this.#sendLoop;
  }

  async #sendPendingRecords() {
    await sleep(0); // lets the key event's task finish first
    while (this.pendingRecords.length > 0) {
      const batch = this.#selectBatch();
      try {
        const results = await this.#submitBatch(batch);
        this.#lastError = null;
        await this.#applyResponses(batch, results);
      } catch (error) {
        this.#lastError = error;
        if (error instanceof RpcError) this.#rejectedBatchCount += 1;
      }
      this.#onChange();
      if (this.#lastError) await sleep(RETRY_DELAY_MS);
    }
  }

  /**
   * Return the oldest records of one login and one reviewer name that fit in any role's request. The server
   * rejects the batch of a login that has ended, so each rejection passes the turn to the next login.
   */
  #selectBatch() {
    const groups = Array.from(Map.groupBy(this.pendingRecords, (record) => record.login).values());
    const batch = groups[this.#rejectedBatchCount % groups.length].slice(0, MAX_BATCH_SIZE);
    const otherReviewerIndex = batch.findIndex(({ reviewer }) => reviewer !== batch[0].reviewer);
    if (otherReviewerIndex > 0) batch.length = otherReviewerIndex;
    while (batch.length > 1 && estimateRequestBytes(batch) > VISITOR_MAX_BODY_BYTES) batch.pop();
    return batch;
  }

  /**
   * @param {OutboxRecord[]} batch
   * @param {SubmissionResult[]} results In the order of `batch`.
   */
  #applyResponses(batch, results) {
    /** @type {StoreUpdate[]} */
    const updates = [];
    for (const [index, record] of batch.entries()) {
      const { conflict } = results[index];
      // A rejected undo holds no typed text, and the submission that it undoes reports the conflict.
      const isUndoWithinBatch = record.action === "undo" && batch.some(({ token }) => token === record.base);
      if (!conflict) this.#savedCount += 1;
      if (!conflict || isUndoWithinBatch) {
        updates.push(this.#detach(record));
      } else {
        record.refusal = { why: formatConflict(conflict), theirs: conflict.current_revision };
        if (["own_correction", "not_corrected"].includes(conflict.reason))
          record.refusal.isCheckRejected = true;
        updates.push(({ saves }) => saves.put(record));
      }
    }
    return this.#write((stores) => {
      for (const update of updates) update(stores);
    });
  }

  /**
   * Remove `record` from memory, and return the update that deletes it from the database.
   * @param {OutboxRecord} record
   * @returns {StoreUpdate}
   */
  #detach(record) {
    this.#records = this.#records.filter((other) => other !== record);
    return ({ saves }) => saves.delete(record.token);
  }

  /** @param {StoreUpdate} update */
  #write(update) {
    return this.#database.write(update).catch(this.#onStorageError);
  }
}
