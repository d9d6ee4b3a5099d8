// The segments that this tab has leased: the open one first, then those prefetched with their audio.

/** @import { AudioClip } from "../audio/player.js" */
/** @import { LeaseRequest, LeaseResult, QueueOrder, SegmentView } from "../types.js" */

export const PREFETCH_COUNT = 6;
export const MAX_HISTORY_LENGTH = 50;
export const REFILL_DELAY_MS = 80; // lets the next segment render and start playing first
export const RETRY_DELAY_MS = 2000;
export const LEASE_RENEWAL_INTERVAL_MS = 30_000;

/** @typedef {{language: string, order: QueueOrder, second_pass: boolean}} QueueFilter */
/**
 * @typedef {Omit<LeaseResult, "segments" | "after_segment_id" | "lost_segment_ids"
 *   | "held_versions">} QueueCounts
 */

/**
 * @typedef {object} StartingPoint
 * @property {QueueEntry[]} [entries] These are opened first.
 * @property {number | null} [recordingId] Limits the queue to one recording.
 * @property {number | null} [afterSegmentId] Recording order continues here; by default, after `entries`.
 * @property {boolean} [includeOthersSentBack] Also lease the work that was sent back to other reviewers.
 */

/** A segment from the server, and the client-side state that belongs to it. */
export class QueueEntry {
  /** @type {AudioClip | null} */
  clip = null;
  /** @type {unknown} */
  clipError = null;
  /** @type {Promise<void> | null} Resolves once `clip` or `clipError` is set. */
  clipRequest = null;

  /** @param {SegmentView} segment */
  constructor(segment, isLeasedElsewhere = false) {
    this.segment = segment;
    this.isLeasedElsewhere = isLeasedElsewhere;
  }

  get id() {
    return this.segment.id;
  }

  /**
   * Apply changes that have been submitted to the server, or reported by it.
   * @param {Partial<SegmentView>} changes
   */
  updateSegment(changes) {
    this.segment = { ...this.segment, ...changes };
  }
}

export class SegmentQueue {
  /** Retries stop while the Review tab is hidden. */
  isVisible = false;
  /** @type {QueueEntry[]} */
  #entries = [];
  /** @type {QueueEntry[]} Entries that the reviewer has passed, oldest first. */
  #history = [];
  /** @type {Set<number>} */
  #skippedIds = new Set();
  /** @type {QueueFilter | null} */
  #filter = null;
  /** @type {QueueCounts | null} */
  #counts = null;
  /** @type {unknown} */
  #lastError = null;
  /** @type {number | null} */
  #recordingId = null;
  /** @type {number | null} */
  #afterSegmentId = null;
  #includeOthersSentBack = false;
  /** Incremented whenever a response that is in flight must be ignored. */
  #generation = 0;
  #lastRenewalTimeMs = Infinity;
  #isRequestInFlight = false;
  #isRefillQueued = false;
  #retryTimer = 0;
  #leaseSegments;
  #loadClip;
  #getUnsentSegmentIds;
  #onChange;

  /**
   * @param {object} dependencies
   * @param {(request: Omit<LeaseRequest, "client_id">) => Promise<LeaseResult>} dependencies.leaseSegments
   * @param {(segment: SegmentView) => Promise<AudioClip>} dependencies.loadClip
   * @param {() => number[]} dependencies.getUnsentSegmentIds These stay leased until they are saved.
   * @param {() => void} dependencies.onChange
   */
  constructor({ leaseSegments, loadClip, getUnsentSegmentIds, onChange }) {
    this.#leaseSegments = leaseSegments;
    this.#loadClip = loadClip;
    this.#getUnsentSegmentIds = getUnsentSegmentIds;
    this.#onChange = onChange;
  }

  /** The open entry. */
  get current() {
    return this.#entries.at(0);
  }

  /** @returns {readonly QueueEntry[]} */
  get entries() {
    return this.#entries;
  }

  /** The entry that was passed last. */
  get previous() {
    return this.#history.at(-1);
  }

  /** Null if no language is in review. */
  get filter() {
    return this.#filter;
  }

  /** Null until the server has responded for the current filter. */
  get counts() {
    return this.#counts;
  }

  /** The error of the last request, or null if it succeeded. */
  get lastError() {
    return this.#lastError;
  }

  /** The recording that the queue is limited to, or null. */
  get recordingId() {
    return this.#recordingId;
  }

  /** Whether the queue is limited to a recording, and this pass has nothing left in it. */
  get isRecordingFinished() {
    const recording = this.#counts?.recording;
    if (!recording || this.current) return false;
    return recording.remaining_count + recording.awaiting_draft_count === 0;
  }

  get skippedCount() {
    return this.#skippedIds.size;
  }

  /**
   * Empty the queue, and continue from `startingPoint`.
   * @param {QueueFilter | null} filter
   * @param {StartingPoint} startingPoint
   */
  restart(filter, { entries = [], recordingId = null, afterSegmentId, includeOthersSentBack = false } = {}) {
    this.#filter = filter;
    this.#entries = entries;
    this.#recordingId = recordingId;
    this.#afterSegmentId = afterSegmentId ?? entries.at(-1)?.id ?? null;
    this.#includeOthersSentBack = includeOthersSentBack;
    this.#counts = null;
    this.#skippedIds.clear();
    this.#generation += 1;
    this.#handleChange();
  }

  /** Move the open entry to the history. */
  advance() {
    const entry = this.#entries.shift();
    if (!entry) return;
    const otherEntries = this.#history.filter((other) => other.id !== entry.id); // an older copy is outdated
    this.#history = [...otherEntries, entry].slice(-MAX_HISTORY_LENGTH);
    for (const oldEntry of this.#history.slice(0, -PREFETCH_COUNT)) oldEntry.clip = null; // frees memory
    this.#handleChange();
  }

  /** Advance, and exclude the open segment from later requests. */
  skip() {
    if (this.current) this.#skippedIds.add(this.current.id);
    this.advance();
  }

  /**
   * Open an entry that was passed.
   * @param {QueueEntry} entry
   */
  reopen(entry) {
    this.#skippedIds.delete(entry.id);
    this.#removeEntries([entry.id]);
    this.#entries.unshift(entry);
    this.#handleChange();
  }

  clearHistory() {
    this.#history = [];
  }

  /**
   * Open the result of a split, merge or resize, or of its undo, in place of its source segments.
   * @param {number[]} sourceIds
   * @param {SegmentView[]} newSegments
   */
  replaceSegments(sourceIds, newSegments) {
    this.#removeEntries([...sourceIds, ...newSegments.map((segment) => segment.id)]);
    this.#entries.unshift(...newSegments.map((segment) => new QueueEntry(segment)));
    for (const segment of newSegments) this.updateNeighbors(segment);
    this.#generation += 1; // a response in flight may contain the source segments
    this.#handleChange();
  }

  /**
   * Return the entries for a segment, in the queue and in the history.
   * @param {number | undefined} segmentId
   */
  findEntries(segmentId) {
    return [...this.#entries, ...this.#history].filter((entry) => entry.id === segmentId);
  }

  /**
   * Copy the text and boundaries of a segment to the entries on either side of it.
   * @param {SegmentView} segment
   */
  updateNeighbors({ id, start, end, text, previous_segment, next_segment }) {
    const neighbor = { id, start, end, text };
    for (const entry of this.findEntries(previous_segment?.id)) {
      entry.updateSegment({ next_segment: neighbor });
    }
    for (const entry of this.findEntries(next_segment?.id)) {
      entry.updateSegment({ previous_segment: neighbor });
    }
  }

  /** Call this on user activity only, so that the leases of an idle tab expire. */
  renewLeasesIfDue() {
    if (Date.now() - this.#lastRenewalTimeMs > LEASE_RENEWAL_INTERVAL_MS) this.refill();
  }

  /** Lease segments up to PREFETCH_COUNT, renew the existing leases, and load any missing audio. */
  async refill() {
    if (!this.#filter) return;
    this.#prefetchClips();
    if (this.#isRequestInFlight) {
      this.#isRefillQueued = true;
      return;
    }
    clearTimeout(this.#retryTimer);
    this.#isRequestInFlight = true;
    this.#isRefillQueued = false;
    try {
      await this.#requestLeases(this.#filter);
      this.#lastError = null;
    } catch (error) {
      this.#lastError = error;
    }
    this.#isRequestInFlight = false;
    this.#onChange();
    const isClipMissing = this.#entries.slice(0, PREFETCH_COUNT).some((entry) => !entry.clip);
    if (this.#isRefillQueued) {
      this.refill();
    } else if (this.#lastError || isClipMissing || !this.current) {
      this.#retryTimer = setTimeout(() => {
        if (this.isVisible) this.refill();
      }, RETRY_DELAY_MS);
    }
  }

  /** @param {number[]} segmentIds */
  #removeEntries(segmentIds) {
    this.#entries = this.#entries.filter((entry) => !segmentIds.includes(entry.id));
    this.#history = this.#history.filter((entry) => !segmentIds.includes(entry.id));
  }

  #handleChange() {
    this.#onChange();
    setTimeout(() => this.refill(), this.#entries.length > 1 ? REFILL_DELAY_MS : 0);
  }

  /** @param {QueueFilter} filter */
  async #requestLeases(filter) {
    const generation = this.#generation;
    const heldEntries = this.#entries.slice();
    const heldIds = new Set([...heldEntries.map((entry) => entry.id), ...this.#getUnsentSegmentIds()]);
    const { segments, after_segment_id, lost_segment_ids, held_versions, ...counts } =
      await this.#leaseSegments({
        ...filter,
        count: Math.max(0, PREFETCH_COUNT - heldEntries.length),
        held_segment_ids: Array.from(heldIds),
        skipped_segment_ids: Array.from(this.#skippedIds),
        after_segment_id: this.#afterSegmentId,
        recording_id: this.#recordingId,
        include_others_sent_back: this.#includeOthersSentBack,
      });
    if (generation !== this.#generation) return;
    this.#counts = counts;
    this.#afterSegmentId = after_segment_id;
    this.#lastRenewalTimeMs = Date.now();
    for (const entry of heldEntries) entry.isLeasedElsewhere = lost_segment_ids.includes(entry.id);

    // While the leases were expired, another reviewer may have taken or revised prefetched segments.
    const serverVersions = new Map(held_versions.map(({ segment_id, version }) => [segment_id, version]));
    const outdatedEntries = heldEntries.filter(
      ({ id, segment }) => serverVersions.get(id) !== segment.version,
    );
    this.#entries = this.#entries.filter(
      (entry, index) => index === 0 || !(entry.isLeasedElsewhere || outdatedEntries.includes(entry)),
    );
    for (const segment of segments) {
      const isQueued = this.#entries.some((entry) => entry.id === segment.id);
      if (!isQueued) this.#entries.push(new QueueEntry(segment));
    }
    this.#prefetchClips();
  }

  #prefetchClips() {
    for (const entry of this.#entries.slice(0, PREFETCH_COUNT)) {
      if (!entry.clip && !entry.clipRequest) entry.clipRequest = this.#loadEntryClip(entry);
    }
  }

  /** @param {QueueEntry} entry */
  async #loadEntryClip(entry) {
    try {
      entry.clip = await this.#loadClip(entry.segment);
      entry.clipError = null;
    } catch (error) {
      entry.clipError = error;
    }
    entry.clipRequest = null;
    if (entry === this.current) this.#onChange();
  }
}
