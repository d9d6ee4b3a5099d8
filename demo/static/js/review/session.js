// The state of the Review tab and the operations that change it. This module does not use the DOM.

/** @import { AudioClip } from "../audio/player.js" */
/** @import { Span } from "../audio/samples.js" */
/** @import { ReviewTarget } from "../lib/navigation.js" */
/** @import { CallRpc } from "../lib/rpc.js" */
/** @import { AutosaveRecord, OutboxRecord } from "../sync/database.js" */
/** @import { ConflictedRecord } from "../sync/outbox.js" */
/** @import { StoreCallbacks, SyncStores } from "../sync/stores.js" */
/** @import { BoundaryEditResult, Direction, ReviewOverview, ReviewRpc } from "../types.js" */
/** @import { SegmentEdit, SegmentView } from "../types.js" */
/** @import { BoundaryOperation } from "./boundary-rejections.js" */
/** @import { Decision } from "./decisions.js" */
/** @import { QueuePosition } from "./position.js" */
/** @import { QueueFilter } from "./segment-queue.js" */
import { MAX_BODY_BYTES, VISITOR_MAX_BODY_BYTES } from "../constants.js";
import { RpcError } from "../lib/rpc.js";
import { notifySpeakerChange } from "../speakers/events.js";
import { createSegmentText } from "../sync/database.js";
import { estimateRequestBytes, formatConflict } from "../sync/outbox.js";
import { formatBoundaryRejection } from "./boundary-rejections.js";
import { predictChanges } from "./decisions.js";
import { QueueEntry, SegmentQueue } from "./segment-queue.js";
import { UndoStack } from "./undo-stack.js";

export class ReviewSession {
  /** @type {ReviewOverview | null} */
  #overview = null;
  #undoStack;
  #hasStarted = false;
  #client;
  #stores;
  #storeCallbacks;
  #getEnteredName;

  /**
   * @param {object} dependencies
   * @param {CallRpc<ReviewRpc>} dependencies.callRpc
   * @param {SyncStores} dependencies.stores
   * @param {() => string} dependencies.getEnteredName The reviewer's name when there are no accounts.
   * @param {(segment: SegmentView) => Promise<AudioClip>} dependencies.loadClip
   * @param {() => void} dependencies.onChange
   * @param {(error: unknown) => void} dependencies.onStorageError
   * @param {(dependencies: ConstructorParameters<typeof SegmentQueue>[0]) => SegmentQueue} [createQueue]
   */
  constructor(
    { callRpc, stores, getEnteredName, loadClip, onChange, onStorageError },
    createQueue = (dependencies) => new SegmentQueue(dependencies),
  ) {
    const { client } = stores;
    this.#client = client;
    this.#getEnteredName = getEnteredName;
    /** @readonly */
    this.callRpc = callRpc;
    /** @readonly */
    this.autosave = stores.autosave;
    /** @readonly */
    this.outbox = stores.outbox;
    this.#stores = stores;
    /** @type {StoreCallbacks} */
    this.#storeCallbacks = {
      submitBatch: (submissions) => this.#submitBatch(submissions),
      onChange,
      onStorageError,
    };
    stores.callbacks = this.#storeCallbacks;
    /** @readonly @type {SegmentQueue} */
    this.queue = createQueue({
      leaseSegments: (request) =>
        callRpc("lease_segments", { reviewer: this.reviewer, request: { ...request, client_id: client.id } }),
      loadClip,
      getUnsentSegmentIds: () => this.outbox.pendingRecords.map((record) => record.segment),
      onChange,
    });
    this.#undoStack = new UndoStack(this, client);
  }

  /** The account that is logged in, or null. */
  get login() {
    return this.#overview?.reviewer ?? null;
  }

  /** @returns {string} */
  get reviewer() {
    return this.login ?? (this.#getEnteredName().trim().toWellFormed() || "reviewer");
  }

  get role() {
    return this.#overview?.role;
  }

  get hasStarted() {
    return this.#hasStarted;
  }

  /** @param {string} code */
  getLanguage(code) {
    return this.#overview?.languages[code];
  }

  /** Call this whenever the session's tab is shown: it also takes over the shared outbox. */
  async loadOverview() {
    this.#stores.callbacks = this.#storeCallbacks;
    this.#overview = await this.callRpc("get_review_overview", {});
    return this.#overview;
  }

  /**
   * Fill the queue. It begins with the target segment, any autosaved text, and the segment that was open.
   * @param {() => QueueFilter | null} getFilter Called last, as the reviewer can change it meanwhile.
   * @param {ReviewTarget | null} target
   * @param {QueuePosition | null} position Where to continue if there is no target.
   */
  async start(getFilter, target, position = null) {
    // The queue excludes unsent segments, so submissions that the server does not accept yet can wait.
    await this.outbox.flush().catch((error) => {
      if (!(error instanceof RpcError)) throw error;
    });
    const entries = this.#hasStarted ? [] : await this.#restoreAutosavedSegments();
    if (target?.segmentId) {
      entries.unshift(await this.#openSegment(target.segmentId));
    } else if (!target && this.queue.filter?.language === getFilter()?.language) {
      entries.push(...(await this.#reloadCurrentEntry()));
    }
    this.#hasStarted = true;
    const filter = getFilter();
    const resumed = !target && position?.language === filter?.language ? position : null;
    const recordingId = target?.recordingId ?? resumed?.recordingId ?? null;
    this.queue.restart(filter, { entries, recordingId, afterSegmentId: resumed?.segmentId });
  }

  /**
   * Submit a decision on the open entry, and advance to the next.
   * @param {QueueEntry} entry
   * @param {Decision} decision
   */
  submitDecision(entry, decision) {
    const { action, text, note, editingSeconds } = decision;
    const segmentBefore = entry.segment;
    const base = this.autosave.getBaseVersion(segmentBefore);
    const segmentText = createSegmentText(segmentBefore, { text, base, login: this.login });
    const deleteAutosaveRecord = this.autosave.detach(entry.id);
    entry.updateSegment(predictChanges(segmentBefore, decision, this.reviewer));
    this.queue.updateNeighbors(entry.segment);
    try {
      this.queue.advance(); // first, so that the next segment's playback does not wait for storage
    } finally {
      const submission = { ...segmentText, action, reviewer: this.reviewer, note, seconds: editingSeconds };
      const idempotencyKey = this.outbox.add(submission, deleteAutosaveRecord);
      entry.updateSegment({ version: idempotencyKey });
      this.#undoStack.pushRecord({ entry, idempotencyKey, segmentBefore });
    }
  }

  /** Revert the last decision, boundary edit or speaker change. Only a decision needs no server. */
  undoLastAction() {
    return this.#undoStack.undoLastAction();
  }

  /**
   * Resolve a conflict in favor of this reviewer's text or the server's. The segment's entries get the
   * resulting version, so that the next submission is not based on the rejected one.
   * @param {ConflictedRecord} record
   * @param {"local" | "server"} resolution
   */
  resolveConflict(record, resolution) {
    const serverRevision = record.refusal.theirs;
    // With no server revision, the segment ID may belong to another data directory.
    const entries = serverRevision ? this.queue.findEntries(record.segment) : [];
    this.#undoStack.clearSegments([record.segment]);
    if (resolution === "local") {
      const version = this.outbox.resubmit(record, this.login, this.reviewer);
      for (const entry of entries) {
        entry.updateSegment({ version });
        this.autosave.rebase(entry.segment);
      }
      return;
    }
    for (const entry of entries) {
      entry.updateSegment({ ...serverRevision, decision: null });
      if (entry === this.queue.current) this.autosave.discard(entry.id);
    }
    this.outbox.discard(record);
  }

  /**
   * @param {QueueEntry} entry
   * @param {number} splitSample
   * @param {string} firstText
   * @param {string} secondText
   */
  async splitSegment(entry, splitSample, firstText, secondText) {
    const params = await this.#prepareBoundaryEdit(entry, firstText);
    const result = await this.callRpc("split_segment", {
      ...params,
      split_sample: splitSample,
      second_text: secondText,
    });
    this.#applyBoundaryEdit("split", entry, result);
  }

  /**
   * @param {QueueEntry} entry
   * @param {Direction} direction
   * @param {string} text
   */
  async mergeSegments(entry, direction, text) {
    const neighbor = direction === "next" ? entry.segment.next_segment : entry.segment.previous_segment;
    const neighborText = neighbor && this.autosave.getRecord(neighbor.id)?.text;
    const params = await this.#prepareBoundaryEdit(entry, text);
    const result = await this.callRpc("merge_segments", {
      ...params,
      direction,
      neighbor_text: neighborText ?? null,
    });
    this.#applyBoundaryEdit("merge", entry, result);
  }

  /**
   * @param {QueueEntry} entry
   * @param {Span} span
   * @param {string} text
   */
  async resizeSegment(entry, span, text) {
    const params = await this.#prepareBoundaryEdit(entry, text);
    this.#applyBoundaryEdit("resize", entry, await this.callRpc("resize_segment", { ...params, span }));
  }

  /**
   * @param {QueueEntry} entry
   * @param {number} speakerNumber
   */
  async setSpeaker(entry, speakerNumber) {
    const params = { segment_id: entry.id, number: speakerNumber };
    const { speaker, edit_id } = await this.callRpc("set_segment_speaker", params);
    if (edit_id === null) return;
    this.#undoStack.pushRecord({ entry, speakerEditId: edit_id, speakerBefore: entry.segment.speaker });
    entry.updateSegment({ speaker });
    notifySpeakerChange();
  }

  /** Reload the queue after this reviewer's find and replace, which may have changed any segment. */
  async reloadAfterReplacement() {
    this.queue.clearHistory();
    this.#undoStack.clear();
    const entries = await this.#reloadCurrentEntry();
    for (const entry of entries) this.autosave.rebase(entry.segment);
    this.queue.restart(this.queue.filter, { entries, recordingId: this.queue.recordingId });
  }

  /**
   * Wait until the server has the version that the edit is based on, and return the common parameters.
   * @param {QueueEntry} entry
   * @param {string} text
   * @returns {Promise<{reviewer: string, edit: SegmentEdit}>}
   */
  async #prepareBoundaryEdit(entry, text) {
    await this.outbox.flush();
    const base_version = this.autosave.getBaseVersion(entry.segment);
    return {
      reviewer: this.reviewer,
      edit: { segment_id: entry.id, base_version, text, client_id: this.#client.id },
    };
  }

  /**
   * Open the segments of `result` instead of `entry`, or throw the reason for its rejection.
   * @param {BoundaryOperation} operation
   * @param {QueueEntry} entry
   * @param {BoundaryEditResult} result
   */
  #applyBoundaryEdit(operation, entry, { segments, replaced_segment_ids: sourceIds, edit_id, rejection }) {
    if (rejection) throw new Error(formatBoundaryRejection(operation, rejection));
    const typedRecords = sourceIds.flatMap((segmentId) => this.autosave.getRecord(segmentId) ?? []);
    if (edit_id) {
      this.#undoStack.pushRecord({ editId: edit_id, openedId: entry.id, sourceIds, typedRecords });
    }
    for (const segmentId of sourceIds) this.autosave.discard(segmentId);
    this.queue.replaceSegments(sourceIds, segments);
  }

  /**
   * Send `submissions`. An oversized request is rejected here, because the server's rejection of it is
   * indistinguishable from a lost connection, and would be retried forever.
   * @param {OutboxRecord[]} submissions
   */
  async #submitBatch(submissions) {
    const maxBytes = this.role === "visitor" ? VISITOR_MAX_BODY_BYTES : MAX_BODY_BYTES;
    if (estimateRequestBytes(submissions) <= maxBytes) {
      const reviewer = submissions[0].reviewer ?? this.reviewer;
      const results = await this.callRpc("submit_reviews", { reviewer, submissions });
      // An unsent segment stays leased, which would withhold a sent-back one from its author. The timer
      // lets the outbox remove the records first.
      if (submissions.some(({ action }) => action === "send_back")) setTimeout(() => this.queue.refill());
      return results;
    }
    const conflict = { reason: /** @type {const} */ ("malformed"), current_revision: null, reviewer: null };
    return submissions.map(({ token }) => ({ idempotency_key: token, conflict }));
  }

  /** @param {number} segmentId */
  async #openSegment(segmentId) {
    const params = { segment_id: segmentId, client_id: this.#client.id };
    const { segment, is_leased_elsewhere } = await this.callRpc("open_segment", params);
    return new QueueEntry(segment, is_leased_elsewhere);
  }

  /** Return entries for the text that closed tabs left, most recently edited first. */
  async #restoreAutosavedSegments() {
    const records = await this.autosave.restore(this.login);
    const entries = [];
    for (const record of records.toReversed()) entries.push(...(await this.#reopenSegment(record.segment)));
    return entries;
  }

  async #reloadCurrentEntry() {
    return this.queue.current ? this.#reopenSegment(this.queue.current.id) : [];
  }

  /**
   * Return a list of the segment's entry, or an empty list if the server no longer has the segment.
   * @param {number} segmentId
   */
  async #reopenSegment(segmentId) {
    const record = this.autosave.getRecord(segmentId);
    try {
      const entry = await this.#openSegment(segmentId);
      if (!record || record.key === entry.segment.key) return [entry];
      this.#reportOrphanedText(
        record,
        formatConflict({ reason: "different_data_directory", reviewer: null }),
      );
    } catch (error) {
      if (!(error instanceof RpcError)) throw error;
      if (record) this.#reportOrphanedText(record, error.message);
    }
    return [];
  }

  /**
   * Turn autosaved text whose segment no longer exists into a conflict, so that the reviewer sees it.
   * @param {AutosaveRecord} record
   * @param {string} message
   */
  #reportOrphanedText(record, message) {
    if (!record.text) return;
    this.outbox.add(
      { ...record, action: "accept", refusal: { why: message, theirs: null } },
      this.autosave.detach(record.segment),
    );
  }
}
