// The times of the transcript's words. They are fetched for a few segments at a time, when first needed.

/** @import { TextWord } from "../audio/text-alignment.js" */
/** @import { SegmentWords, Word } from "../types.js" */
/** @import { RecordingQueue, TranscriptEntry } from "./recording-queue.js" */
import { listTextWords } from "../audio/text-alignment.js";
import { ignoreRequestError } from "../lib/rpc.js";
import { LOW_CONFIDENCE_THRESHOLD } from "../review/segment-view.js";

const PRECEDING_SEGMENT_COUNT = 10;
const FOLLOWING_SEGMENT_COUNT = 30;

export class WordTimes {
  /** @type {WeakMap<TranscriptEntry, Promise<void>>} */
  #requests = new WeakMap();
  /** @type {WeakMap<TranscriptEntry, Word[]>} */
  #timedWords = new WeakMap();
  #queue;
  #fetchWords;
  #hasWordSpaces;

  /**
   * @param {RecordingQueue} queue
   * @param {(segmentIds: number[]) => Promise<SegmentWords[]>} fetchWords
   * @param {(language: string) => boolean} hasWordSpaces
   */
  constructor(queue, fetchWords, hasWordSpaces) {
    this.#queue = queue;
    this.#fetchWords = fetchWords;
    this.#hasWordSpaces = hasWordSpaces;
  }

  /** Fetch times again when they are next needed. The old ones serve until then. */
  invalidate() {
    this.#requests = new WeakMap();
  }

  /**
   * Fetch the times of `entry` and of its neighbors, unless they have been requested.
   * @param {TranscriptEntry} entry
   */
  async loadWords(entry) {
    if (!this.#requests.has(entry)) {
      const { entries } = this.#queue;
      const index = entries.indexOf(entry);
      const batch = entries
        .slice(Math.max(0, index - PRECEDING_SEGMENT_COUNT), index + FOLLOWING_SEGMENT_COUNT)
        .filter((other) => !this.#requests.has(other));
      const request = this.#fetchBatch(batch);
      for (const other of batch) this.#requests.set(other, request);
    }
    if (!this.#timedWords.has(entry)) await this.#requests.get(entry);
  }

  /**
   * Return the words of `text`, which may have been edited. They are evenly spaced until times have loaded.
   * @param {TranscriptEntry} entry
   * @param {string} text
   * @returns {TextWord[]}
   */
  listWords(entry, text) {
    const { start, end, language } = entry.segment;
    const drafts = [{ words: this.#timedWords.get(entry) ?? [] }];
    return listTextWords({ start, end, drafts }, text, this.#hasWordSpaces(language));
  }

  /**
   * Return the words of `text` that the model was unsure of. Edited text has none.
   * @param {TranscriptEntry} entry
   * @param {string} text
   */
  listLowConfidenceWords(entry, text) {
    const timedWords = this.#timedWords.get(entry) ?? [];
    const words = listTextWords({ ...entry.segment, drafts: [] }, text, true);
    if (text !== entry.segment.text || words.length !== timedWords.length) return [];
    // A confidence of 0 means that it is unknown, as for imported text.
    const confidences = timedWords.map(({ confidence }) => confidence || 1);
    return words.filter((_, index) => confidences[index] < LOW_CONFIDENCE_THRESHOLD);
  }

  /** @param {TranscriptEntry[]} batch */
  async #fetchBatch(batch) {
    // After a failure, playback works with estimated times. The next change of the transcript tries again.
    const results = await this.#fetchWords(batch.map((entry) => entry.id)).catch(ignoreRequestError);
    for (const { segment_id, words } of results ?? []) {
      const entry = this.#queue.getEntry(segment_id);
      if (entry) this.#timedWords.set(entry, words);
    }
  }
}
