// Shows the playhead: on the overview, as the current word of the transcript, and as a row of the comparison.

/** @import { TextWord } from "../audio/text-alignment.js" */
/** @import { ComparisonView } from "./comparison-view.js" */
/** @import { Overview } from "./overview.js" */
/** @import { TranscriptEntry } from "./recording-queue.js" */
/** @import { TranscriptEditor } from "./transcript-editor.js" */

const UPDATE_INTERVAL_MS = 50;

export class PlaybackFollower {
  /** @type {{entry: TranscriptEntry | undefined, word: TextWord | undefined}} */
  #shown = { entry: undefined, word: undefined };
  #timer = 0;
  #editor;
  #overview;
  #comparison;

  /**
   * @param {TranscriptEditor} editor
   * @param {Overview} overview
   * @param {ComparisonView} comparison
   */
  constructor(editor, overview, comparison) {
    this.#editor = editor;
    this.#overview = overview;
    this.#comparison = comparison;
  }

  /** Call this when playback starts, stops or moves. */
  scheduleUpdate(delayMs = 0) {
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => this.#update(), delayMs);
  }

  #update() {
    const { queue, wordTimes, playback } = this.#editor;
    const { position, isPlaying } = playback.player;
    if (isPlaying) this.scheduleUpdate(UPDATE_INTERVAL_MS);
    const entry = isPlaying ? queue.findEntryAt(position) : undefined;
    // Between segments the previous word stays marked, so that the transcript keeps following it.
    if (entry || !isPlaying) {
      if (entry) wordTimes.loadWords(entry);
      const words = entry ? wordTimes.listWords(entry, this.#editor.getText(entry)) : [];
      this.#showWord(entry, words.findLast(({ start }) => start <= position) ?? words.at(0));
    }
    this.#overview.renderPosition(position);
  }

  /**
   * @param {TranscriptEntry | undefined} entry
   * @param {TextWord | undefined} word
   */
  #showWord(entry, word) {
    const isSameEntry = entry === this.#shown.entry;
    if (isSameEntry && word?.endOffset === this.#shown.word?.endOffset) return;
    this.#shown = { entry, word };
    if (!isSameEntry) this.#comparison.highlightEntry(entry);
    this.#editor.transcript.highlightWord(entry, word);
  }
}
