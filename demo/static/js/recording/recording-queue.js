// All segments of one recording, in order, as the queue of a ReviewSession. This module does not use the DOM.

/** @import { QueueFilter } from "../review/segment-queue.js" */
/** @import { RecordingView, SegmentStatus, SegmentView, TranscriptRow } from "../types.js" */
import { secondsToSamples } from "../audio/samples.js";
import { QueueEntry, SegmentQueue } from "../review/segment-queue.js";

const PLACEHOLDER_CONTEXT_SAMPLES = secondsToSamples(2);

/** @typedef {"unreviewed" | "reviewed" | "flagged"} ReviewState */
/** @type {Partial<Record<SegmentStatus, ReviewState>>} */
const DECIDED_STATES = {
  corrected: "reviewed",
  approved: "reviewed",
  no_speech: "flagged",
  overlap: "flagged",
  other_language: "flagged",
  unsure: "flagged",
};

/** A queue entry that also has what the transcript displays. */
export class TranscriptEntry extends QueueEntry {
  /**
   * @param {SegmentView} segment
   * @param {Pick<TranscriptRow, "speaker" | "has_overlap" | "starts_paragraph">} row
   */
  constructor(segment, row) {
    super(segment);
    this.row = row;
  }

  get isDecided() {
    return this.segment.status in DECIDED_STATES;
  }

  /** False until the recording has been sent to review. */
  get isEditable() {
    return this.segment.status !== "outside";
  }

  /** @returns {ReviewState} */
  get reviewState() {
    return DECIDED_STATES[this.segment.status] ?? (this.segment.alignment_issue ? "flagged" : "unreviewed");
  }
}

/**
 * Return a view that can be edited at once, while its drafts and neighbors are loading.
 * @param {TranscriptRow} row
 * @param {RecordingView["heading"]} heading
 * @returns {SegmentView}
 */
function createPlaceholderView(
  { starts_paragraph: _, has_overlap: _hasOverlap, ...row },
  { name, sample_count },
) {
  return {
    ...row,
    recording_name: name,
    context_span: [
      Math.max(0, row.start - PLACEHOLDER_CONTEXT_SAMPLES),
      Math.min(sample_count, row.end + PLACEHOLDER_CONTEXT_SAMPLES),
    ],
    drafts: [],
    decision: null,
    author: null,
    previous_segment: null,
    next_segment: null,
  };
}

export class RecordingQueue extends SegmentQueue {
  /** Whether the open segment was reached by a command, which plays it, instead of by the pointer. */
  shouldPlayCurrent = false;
  /** No segment opens while the transcript is hidden behind the model comparison. */
  isLocked = false;
  /** @type {TranscriptEntry[]} */
  #entries = [];
  /** @type {Map<number, TranscriptEntry>} */
  #entriesById = new Map();
  /** @type {TranscriptEntry | undefined} */
  #current;
  #language = "";
  #isAdvanceSuspended = false;
  #onChange;
  #onOutdated;

  /**
   * @param {ConstructorParameters<typeof SegmentQueue>[0]} dependencies
   * @param {() => void} onOutdated Called when the server has changes that the queue lacks.
   */
  constructor(dependencies, onOutdated) {
    super(dependencies);
    this.#onChange = dependencies.onChange;
    this.#onOutdated = onOutdated;
  }

  /** @override */
  get current() {
    return this.#current;
  }

  /**
   * @override
   * @returns {readonly TranscriptEntry[]} A new array whenever entries are added or removed.
   */
  get entries() {
    return this.#entries;
  }

  /** @override */
  get previous() {
    return this.getNeighbor(-1);
  }

  /**
   * @override
   * @returns {QueueFilter}
   */
  get filter() {
    return {
      language: this.#current?.segment.language ?? this.#language,
      order: "recording",
      second_pass: false,
    };
  }

  /**
   * Return the entry `step` positions from the open one.
   * @param {number} step
   * @returns {TranscriptEntry | undefined}
   */
  getNeighbor(step) {
    return this.#current && this.#entries[this.#entries.indexOf(this.#current) + step];
  }

  /** @param {number | null | undefined} segmentId */
  getEntry(segmentId) {
    return segmentId ? this.#entriesById.get(segmentId) : undefined;
  }

  /**
   * Return the last entry that contains `sample`.
   * @param {number} sample
   */
  findEntryAt(sample) {
    return this.#entries.findLast(({ segment }) => segment.start <= sample && sample < segment.end);
  }

  /**
   * Return the entry that contains `sample`, or else the next one, or else the last one.
   * @param {number} sample
   */
  findEntryNear(sample) {
    const nextEntry = this.#entries.find(({ segment }) => segment.start >= sample);
    return this.findEntryAt(sample) ?? nextEntry ?? this.#entries.at(-1);
  }

  /**
   * Apply the server's transcript. Existing entries are updated, so the undo history stays valid.
   * @param {Pick<RecordingView, "heading" | "rows">} view
   * @param {Set<number>} locallyChangedIds Segments whose text is newer here than on the server.
   */
  applyView({ heading, rows }, locallyChangedIds) {
    const hasSameLayout =
      rows.length === this.#entries.length &&
      rows.every(({ id, speaker }, index) => {
        const entry = this.#entries[index];
        return entry.id === id && entry.row.speaker === speaker;
      });
    const entries = rows.map((row) => {
      const entry = this.getEntry(row.id) ?? new TranscriptEntry(createPlaceholderView(row, heading), row);
      const { text, status, version, alignment_issue, language } = row;
      entry.updateSegment({ language, recording_name: heading.name });
      if (!locallyChangedIds.has(row.id)) entry.updateSegment({ text, status, version, alignment_issue });
      // Paragraphs depend on text lengths, and must not be regrouped under the reader after every save.
      entry.row = hasSameLayout ? { ...row, starts_paragraph: entry.row.starts_paragraph } : row;
      return entry;
    });
    this.#language = heading.language;
    this.#setEntries(entries);
    this.#onChange();
  }

  clear() {
    this.#setEntries([]);
    this.#onChange();
  }

  /**
   * Open `entry` in the editor, or close the editor if it is undefined.
   * @param {TranscriptEntry | undefined} entry
   */
  openEntry(entry, { shouldPlay = false } = {}) {
    if (this.#current && this.#current !== entry) this.#current.clip = null; // frees memory
    this.#current = entry?.isEditable && !this.isLocked ? entry : undefined;
    this.shouldPlayCurrent = shouldPlay;
    this.#onChange();
  }

  /**
   * Call `submit`, and keep the open segment open although it submits a decision.
   * @param {() => void} submit
   */
  runWithoutAdvancing(submit) {
    this.#isAdvanceSuspended = true;
    try {
      submit();
    } finally {
      this.#isAdvanceSuspended = false;
    }
  }

  /** @override */
  advance() {
    if (!this.#isAdvanceSuspended) this.openEntry(this.getNeighbor(1), { shouldPlay: true });
  }

  /** @override */
  skip() {
    this.advance();
  }

  /**
   * @override
   * @param {QueueEntry} entry
   */
  reopen(entry) {
    this.openEntry(this.getEntry(entry.id), { shouldPlay: true });
  }

  /** @override */
  restart() {
    this.#onOutdated();
  }

  /**
   * @override
   * @param {number[]} sourceIds
   * @param {SegmentView[]} newSegments
   */
  replaceSegments(sourceIds, newSegments) {
    const firstSource = this.#entries.find((entry) => sourceIds.includes(entry.id));
    if (!firstSource) return;
    const newEntries = newSegments.map((segment, index) => {
      const startsParagraph = index === 0 && firstSource.row.starts_paragraph;
      return new TranscriptEntry(segment, { ...firstSource.row, starts_paragraph: startsParagraph });
    });
    this.#setEntries(
      this.#entries.flatMap((entry) => {
        if (entry === firstSource) return newEntries;
        const isReplaced = sourceIds.includes(entry.id) || newSegments.some(({ id }) => id === entry.id);
        return isReplaced ? [] : [entry];
      }),
    );
    this.openEntry(newEntries[0], { shouldPlay: true });
    this.#onOutdated();
  }

  /**
   * @override
   * @param {number | undefined} segmentId
   */
  findEntries(segmentId) {
    const entry = this.getEntry(segmentId);
    return entry ? [entry] : [];
  }

  /** @override Nothing is prefetched: opening a segment leases it. */
  async refill() {}

  /** @param {TranscriptEntry[]} entries */
  #setEntries(entries) {
    this.#entries = entries;
    this.#entriesById = new Map(entries.map((entry) => [entry.id, entry]));
    this.#current = this.getEntry(this.#current?.id);
  }
}
