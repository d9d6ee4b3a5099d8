// Editing in place: connects the transcript and its playback to the Review tab's session, editor and keys.

/** @import { Span } from "../audio/samples.js" */
/** @import { CallRpc } from "../lib/rpc.js" */
/** @import { SyncStores } from "../sync/stores.js" */
/** @import { RecordingView, RpcMethods } from "../types.js" */
/** @import { TranscriptEntry } from "./recording-queue.js" */
import { AudioClip } from "../audio/player.js";
import { applyLeadIn } from "../audio/text-alignment.js";
import { getErrorMessage } from "../lib/component.js";
import { queryParts } from "../lib/dom.js";
import { ignoreRequestError } from "../lib/rpc.js";
import { bindCommands } from "../review/commands.js";
import { Editor } from "../review/editor.js";
import { isComposing } from "../review/keybindings.js";
import { SaveStatusView } from "../review/save-status-view.js";
import { ReviewSession } from "../review/session.js";
import { arrangeEditorControls } from "./editor-layout.js";
import { RecordingPlayback } from "./playback.js";
import { RecordingQueue } from "./recording-queue.js";
import { TranscriptView } from "./transcript-view.js";
import { WordTimes } from "./word-times.js";

/**
 * @typedef {object} TranscriptEditorOptions
 * @property {CallRpc<RpcMethods>} callRpc
 * @property {SyncStores} stores
 * @property {AbortSignal} signal
 * @property {() => string} getEnteredName
 * @property {(language: string) => {lang: string, dir: string}} getLanguageAttributes
 * @property {(language: string) => boolean} hasWordSpaces
 * @property {() => void} onChange
 * @property {() => void} onPlaybackChange
 * @property {() => void} onOutdated Called when the server has changes that the transcript lacks.
 */

export class TranscriptEditor {
  /** @type {TranscriptEntry | undefined} */
  #renderedEntry;
  /** Whether the open segment's text has been edited since it was opened. */
  #hasTyped = false;
  #seekCount = 0;
  #options;
  #alert;
  #field;
  #editor;
  #saveStatusView;

  /**
   * @param {HTMLElement} root
   * @param {TranscriptEditorOptions} options
   */
  constructor(root, options) {
    const { callRpc, stores, signal, getEnteredName, onOutdated } = options;
    this.#options = options;
    this.#alert = queryParts(root, { alert: HTMLElement }).alert;
    this.#field = arrangeEditorControls(root, signal);
    /** @readonly @type {ReviewSession} */
    this.session = new ReviewSession(
      {
        callRpc,
        stores,
        getEnteredName,
        loadClip: (segment) => AudioClip.load(callRpc, segment.recording_id, segment.context_span),
        onChange: () => this.#render(),
        onStorageError: (error) => this.#showError(`This browser cannot store your work (${error}).`),
      },
      (dependencies) => new RecordingQueue(dependencies, onOutdated),
    );
    /** @readonly */
    this.queue = /** @type {RecordingQueue} */ (this.session.queue);
    /** @readonly */
    this.wordTimes = new WordTimes(
      this.queue,
      (segmentIds) => callRpc("list_segment_words", { segment_ids: segmentIds }),
      options.hasWordSpaces,
    );
    this.#editor = new Editor(
      root,
      this.session,
      (onResize) =>
        new RecordingPlayback(root, this.queue, {
          onResize,
          onChange: options.onPlaybackChange,
          onError: (error) => this.#showError(error),
        }),
    );
    /** @readonly */
    this.playback = /** @type {RecordingPlayback} */ (this.#editor.playback);
    /** @readonly */
    this.transcript = new TranscriptView(root, this.queue, this.#field, {
      getText: (entry) => this.getText(entry),
      getLanguageAttributes: options.getLanguageAttributes,
      onTextClick: (entry, offset, isTouch) => this.#handleTextClick(entry, offset, isTouch),
      onTimestampClick: (entry) => this.playRange(entry.segment.start),
      onGapClick: (gap) => this.#playGap(gap),
    });
    this.#saveStatusView = new SaveStatusView(root, this.session, (record, resolution) => {
      this.#editor.resolveConflict(record, resolution);
      onOutdated();
    });
    this.#bindInput(root);
  }

  /**
   * Return the text of `entry`, including edits that have not been submitted.
   * @param {TranscriptEntry} entry
   */
  getText(entry) {
    return this.session.autosave.getText(entry.segment);
  }

  /**
   * Show the server's transcript, except where this tab has newer changes. Returns whether it had none.
   * @param {RecordingView} view
   */
  applyView(view) {
    const { current } = this.queue;
    // The server rejects this, which shows the text as a conflict instead of losing it with its segment.
    if (current && !view.rows.some((row) => row.id === current.id)) this.saveTypedText();
    const { pendingRecords, conflictedRecords } = this.session.outbox;
    const locallyChangedIds = new Set(
      [...pendingRecords, ...conflictedRecords].map(({ segment }) => segment),
    );
    this.wordTimes.invalidate();
    this.queue.applyView(view, locallyChangedIds);
    if (this.queue.current) this.#editor.refreshSegment();
    return locallyChangedIds.size === 0;
  }

  /** Submit the open segment if its text was edited. Opening and playing a segment never submit it. */
  saveTypedText() {
    const { current } = this.queue;
    const isEdited = current && this.#hasTyped && this.#field.value !== current.segment.text;
    if (!isEdited || this.#editor.isBusy) return;
    this.#hasTyped = false;
    this.queue.runWithoutAdvancing(() => this.#editor.submitDecision("accept"));
  }

  /**
   * Save any edit of the open segment, and open `entry` with the cursor at `offset`.
   * @param {TranscriptEntry | undefined} entry
   * @param {{offset?: number, shouldPlay?: boolean}} options
   */
  openEntry(entry, { offset = 0, shouldPlay = false } = {}) {
    if (this.#editor.isBusy) return;
    if (entry !== this.queue.current) this.saveTypedText();
    this.queue.openEntry(entry, { shouldPlay });
    if (!this.queue.current) return;
    this.#field.setSelectionRange(offset, offset);
    this.#field.focus({ preventScroll: true });
  }

  /**
   * Open the next entry that satisfies `predicate`, wrapping to the first.
   * @param {(entry: TranscriptEntry) => boolean} predicate
   */
  openNextMatch(predicate) {
    const { entries, current } = this.queue;
    const firstIndex = current ? entries.indexOf(current) + 1 : 0;
    const entry = entries.slice(firstIndex).find(predicate) ?? entries.find(predicate);
    if (entry) this.openEntry(entry, { shouldPlay: true });
    this.transcript.revealEntry(entry);
  }

  /**
   * @param {number} start
   * @param {number} [end] By default, playback continues to the end of the recording.
   */
  playRange(start, end) {
    this.#seekCount += 1;
    this.playback.player.playRange(start, end);
  }

  /** @param {HTMLElement} root */
  #bindInput(root) {
    const { playback } = this;
    bindCommands(root, this.session, this.#editor, this.#options.signal, {
      togglePlayback: () => this.#togglePlayback(),
      rewind: () => playback.rewind(),
      decreaseSpeed: () => playback.changeSpeed(-1, []),
      increaseSpeed: () => playback.changeSpeed(1, []),
    });
    this.#field.addEventListener("input", () => {
      this.#hasTyped = true;
      if (this.queue.current) playback.player.stopAt(this.queue.current.segment.end);
    });
    this.#field.addEventListener("keydown", (event) => this.#handleArrowKey(event));
    this.#field.addEventListener("pointerdown", () => this.#field.removeAttribute("inputmode"));
  }

  /** @param {unknown} error */
  #showError(error) {
    this.#alert.textContent = getErrorMessage(error);
  }

  #render() {
    if (this.#options.signal.aborted) return;
    const { current } = this.queue;
    const isNewEntry = current !== this.#renderedEntry;
    this.#renderedEntry = current;
    if (isNewEntry) this.#hasTyped = false;
    this.transcript.render(); // first, because the editor focuses the text field
    this.#editor.render();
    this.#saveStatusView.render();
    this.#options.onChange();
    if (!current || !isNewEntry) return;
    if (this.queue.shouldPlayCurrent) this.transcript.revealEntry(current);
    this.#loadDetails(current);
  }

  /**
   * Lease `entry`, and load its drafts and its clip. It can be edited without them, even offline.
   * @param {TranscriptEntry} entry
   */
  async #loadDetails(entry) {
    const { callRpc, stores } = this.#options;
    const requestedVersion = entry.segment.version;
    const hasUnsentChange = stores.outbox.pendingRecords.some((record) => record.segment === entry.id);
    const params = { segment_id: entry.id, client_id: stores.client.id };
    const opened = await callRpc("move_lease", params).catch(ignoreRequestError);
    if (!opened || entry !== this.queue.current) return;
    const { text, status, version } = entry.segment;
    const isLocalNewer = hasUnsentChange || version !== requestedVersion;
    entry.updateSegment(isLocalNewer ? { ...opened.segment, text, status, version } : opened.segment);
    entry.isLeasedElsewhere = opened.is_leased_elsewhere;
    this.#editor.refreshSegment();
    this.#render();

    const next = this.queue.getNeighbor(1);
    if (next) this.playback.player.prefetchSpan([next.segment.start, next.segment.end]);
    const { recording_id: recordingId, context_span: span } = entry.segment;
    const clip = await AudioClip.load(callRpc, recordingId, span).catch(ignoreRequestError);
    if (entry !== this.queue.current) return;
    entry.clip = clip;
    this.#render();
  }

  /**
   * @param {TranscriptEntry} entry
   * @param {number} offset
   * @param {boolean} isTouch
   */
  async #handleTextClick(entry, offset, isTouch) {
    const isOpen = entry === this.queue.current;
    if (!isOpen) {
      // The first tap only listens. A tap on the open segment shows the virtual keyboard.
      this.#field.inputMode = isTouch ? "none" : "text";
      this.openEntry(entry, { offset });
    }
    this.#seekCount += 1;
    const seekCount = this.#seekCount;
    await this.wordTimes.loadWords(entry);
    if (seekCount !== this.#seekCount) return;
    const word = this.wordTimes
      .listWords(entry, this.getText(entry))
      .findLast((item) => item.startOffset <= offset);
    const isEditing = entry === this.queue.current && this.#hasTyped;
    this.playRange(applyLeadIn(entry.segment, word?.start ?? 0), isEditing ? entry.segment.end : undefined);
  }

  /** @param {Span} gap */
  #playGap([start, end]) {
    this.openEntry(undefined);
    this.playRange(start, end);
  }

  /** Play, or pause and move the cursor to the word that was playing, unless an edit is under way. */
  #togglePlayback() {
    const { position, player } = this.playback;
    const wasPlaying = player.isPlaying;
    const entry = this.queue.findEntryAt(position);
    this.#seekCount += 1;
    this.playback.togglePlayback();
    if (!wasPlaying) {
      this.transcript.revealEntry(this.queue.findEntryNear(this.playback.position));
    } else if (entry && !(entry === this.queue.current && this.#hasTyped)) {
      const word = this.wordTimes
        .listWords(entry, this.getText(entry))
        .findLast((item) => item.start <= position);
      if (matchMedia("(pointer: coarse)").matches) this.#field.inputMode = "none";
      this.openEntry(entry, { offset: word?.endOffset ?? 0 });
      this.transcript.revealEntry(entry);
    }
  }

  /**
   * Let the cursor pass from either end of the open segment into its neighbor.
   * @param {KeyboardEvent} event
   */
  #handleArrowKey(event) {
    const { value, selectionStart, selectionEnd } = this.#field;
    const hasModifier = event.shiftKey || event.altKey || event.metaKey;
    if (hasModifier || isComposing(event) || selectionStart !== selectionEnd) return;
    const horizontalKeys = ["ArrowLeft", "ArrowRight"];
    const [backwardKey, forwardKey] = this.#field.matches(":dir(rtl)")
      ? horizontalKeys.toReversed()
      : horizontalKeys;
    const isBackward = selectionStart === 0 && [backwardKey, "ArrowUp"].includes(event.key);
    const isForward = selectionStart === value.length && [forwardKey, "ArrowDown"].includes(event.key);
    const neighbor = (isBackward || isForward) && this.queue.getNeighbor(isBackward ? -1 : 1);
    if (!neighbor) return;
    event.preventDefault();
    this.openEntry(neighbor, { offset: isBackward ? this.getText(neighbor).length : 0 });
    this.transcript.revealEntry(neighbor);
  }
}
