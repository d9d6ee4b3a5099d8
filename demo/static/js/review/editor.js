// The editor of the open segment: its text box, and the editing commands.

/** @import { Span } from "../audio/samples.js" */
/** @import { ConflictedRecord } from "../sync/outbox.js" */
/** @import { Direction, RevisionView } from "../types.js" */
/** @import { DecisionAction } from "./decisions.js" */
/** @import { QueueEntry } from "./segment-queue.js" */
/** @import { ReviewSession } from "./session.js" */
import { applyLeadIn, findSplitOffset, findSplitPoint, findWordStart } from "../audio/text-alignment.js";
import { wrapWithErrorDisplay } from "../lib/component.js";
import { requestText } from "../lib/dialogs.js";
import { queryParts } from "../lib/dom.js";
import { hasCorrection, isAuthor } from "./decisions.js";
import { SegmentPlayback } from "./playback.js";
import { SegmentPanel } from "./segment-view.js";
import { queryTextField } from "./text-field.js";

const IDLE_TIMEOUT_MS = 60_000; // at most this much of the time between two input events is editing time

export class Editor {
  /** @type {QueueEntry | undefined} */
  #renderedEntry;
  #editingMs = 0;
  #lastActivityTimeMs = 0;
  #dialogParent;
  #session;
  #textarea;
  #panel;

  /**
   * @param {HTMLElement} root
   * @param {ReviewSession} session
   * @param {(onResize: (span: Span) => void) => SegmentPlayback} [createPlayback]
   */
  constructor(root, session, createPlayback = (onResize) => new SegmentPlayback(root, onResize)) {
    const { alert } = queryParts(root, { alert: HTMLElement });
    const textarea = queryTextField(root);
    this.#dialogParent = root;
    this.#session = session;
    this.#textarea = textarea;
    this.#panel = new SegmentPanel(root, {
      onPlayWord: (sample) => this.playback.playFrom(applyLeadIn(this.#entry.segment, sample)),
      onUseText: (text) => this.replaceText(text),
      onInsertText: (text) => this.#insertText(text),
      onRestoreRevision: (revision) => this.#restoreRevision(revision),
    });
    /** @readonly @type {SegmentPlayback} */
    this.playback = createPlayback(
      wrapWithErrorDisplay(alert, (/** @type {Span} */ span) => this.#resizeSegment(span)),
    );
    textarea.addEventListener("input", () => {
      session.autosave.saveText(this.#entry.segment, textarea.value);
      this.#panel.renderHint(textarea.value, this.#language);
    });
  }

  /** True while a boundary edit or a speaker change, or its undo, is waiting for the server. */
  get isBusy() {
    return this.#textarea.readOnly;
  }

  get #entry() {
    if (!this.#renderedEntry) throw new Error("No segment is open.");
    return this.#renderedEntry;
  }

  get #language() {
    return this.#session.getLanguage(this.#entry.segment.language);
  }

  /** Show the queue's open entry. The text box is left as it is unless the entry has changed. */
  render() {
    const { current: entry, isVisible } = this.#session.queue;
    const isNewEntry = entry !== this.#renderedEntry;
    this.#renderedEntry = entry;
    this.playback.setEntry(entry, { autoplay: isVisible }); // first, to minimize the playback latency
    this.#panel.renderContext(entry);
    if (entry && isNewEntry) this.#loadSegment();
  }

  /** Show the open entry's details again after they have changed. Typed text is kept. */
  refreshSegment() {
    const { segment } = this.#entry;
    const text = this.#session.autosave.getText(segment);
    this.#panel.renderSegment(segment, this.#language);
    if (this.#textarea.value !== text) this.#textarea.value = text;
    this.playback.renderWaveform();
  }

  /** Add the time since the previous input event to the editing time. */
  recordActivity() {
    const nowMs = performance.now();
    this.#editingMs += Math.min(IDLE_TIMEOUT_MS, nowMs - this.#lastActivityTimeMs);
    this.#lastActivityTimeMs = nowMs;
  }

  /** @param {string} text */
  replaceText(text) {
    this.#textarea.select();
    this.#insertText(text);
  }

  useNextDraft() {
    const texts = Array.from(new Set(this.#entry.segment.drafts.map((draft) => draft.text)));
    const nextText = texts[(texts.indexOf(this.#textarea.value) + 1) % texts.length];
    if (nextText === undefined || nextText === this.#textarea.value) {
      throw new Error("There is no other draft of this segment.");
    }
    this.replaceText(nextText);
  }

  playFromCursor() {
    const { value, selectionStart } = this.#textarea;
    const hasWordSpaces = this.#language?.has_word_spaces ?? false;
    this.playback.playFrom(findWordStart(this.#entry.segment, value, selectionStart, hasWordSpaces));
  }

  /** Save the text as a correction or, in the second pass, approve another reviewer's correction. */
  acceptText() {
    const { segment } = this.#entry;
    const { queue, reviewer } = this.#session;
    const isApproval = queue.filter?.second_pass && hasCorrection(segment) && !isAuthor(segment, reviewer);
    this.submitDecision(isApproval ? "approve" : "accept");
  }

  async sendBack() {
    if (!this.#session.queue.filter?.second_pass) {
      throw new Error("Segments are sent back in the second pass.");
    }
    const entry = this.#entry;
    const { segment } = entry;
    if (!hasCorrection(segment)) throw new Error("This segment has no correction to send back.");
    if (isAuthor(segment, this.#session.reviewer)) {
      throw new Error("This is your own correction. Change it and save it instead.");
    }
    const options = { label: "What should be corrected?", confirmLabel: "Send back" };
    const note = await requestText(this.#dialogParent, options);
    if (note === null) return;
    if (entry !== this.#renderedEntry) throw new Error("Another segment has opened. Nothing was sent back.");
    this.submitDecision("send_back", note.toWellFormed());
  }

  /** @param {DecisionAction} action */
  submitDecision(action, note = "") {
    const decision = { action, note, text: this.#textarea.value, editingSeconds: this.#editingMs / 1000 };
    this.#session.submitDecision(this.#entry, decision);
  }

  async undoLastAction() {
    const previousEntry = this.#renderedEntry;
    const pendingUndo = this.#session.undoLastAction();
    if (pendingUndo) await this.#lockUntilSettled(pendingUndo);
    if (this.#renderedEntry !== previousEntry) return;
    // The segment was already open, so `render` has not loaded it again.
    this.playback.replay();
    this.#loadSegment();
  }

  openPreviousSegment() {
    const { queue } = this.#session;
    if (!queue.previous) throw new Error("This is the first segment that you have opened.");
    queue.reopen(queue.previous);
  }

  /**
   * @param {ConflictedRecord} record
   * @param {"local" | "server"} resolution
   */
  resolveConflict(record, resolution) {
    this.#session.resolveConflict(record, resolution);
    if (resolution === "server" && this.#renderedEntry?.id === record.segment) this.#loadSegment();
    this.#textarea.focus();
  }

  async splitSegment() {
    const entry = this.#entry;
    const text = this.#textarea.value;
    const cursor = findSplitOffset(text, this.#textarea.selectionStart);
    const firstText = text.slice(0, cursor).trim();
    const secondText = text.slice(cursor).trim();
    const isEmpty = text.trim() === "";
    if (!isEmpty && !(firstText && secondText)) {
      throw new Error("Put the cursor between the two words where the segment should be split.");
    }
    if (entry.clipRequest) await this.#lockUntilSettled(entry.clipRequest);
    if (!entry.clip) throw new Error("This segment cannot be split until its audio has loaded.");
    // An empty text has no meaningful cursor position, so the playhead is the split point.
    const sample = isEmpty ? this.playback.position : findSplitPoint(entry.segment, entry.clip, text, cursor);
    await this.#lockUntilSettled(this.#session.splitSegment(entry, sample, firstText, secondText));
  }

  /** @param {Direction} direction */
  async mergeSegments(direction) {
    await this.#lockUntilSettled(this.#session.mergeSegments(this.#entry, direction, this.#textarea.value));
  }

  /** @param {number} speakerNumber The speaker's number in the recording. */
  async setSpeaker(speakerNumber) {
    await this.#lockUntilSettled(this.#session.setSpeaker(this.#entry, speakerNumber));
    this.refreshSegment();
  }

  async showHistory() {
    const entry = this.#entry;
    await this.#session.outbox.flush();
    const revisions = await this.#session.callRpc("list_revisions", { segment_id: entry.id });
    if (entry === this.#renderedEntry) this.#panel.showHistory(revisions, entry.segment, this.#language);
  }

  #loadSegment() {
    const { segment } = this.#entry;
    this.#editingMs = 0;
    this.#lastActivityTimeMs = performance.now();
    this.#panel.renderSegment(segment, this.#language);
    this.#textarea.value = this.#session.autosave.getText(segment);
    this.#textarea.dataset.segment = String(segment.id);
    this.#panel.renderHint(this.#textarea.value, this.#language);
    if (!document.activeElement?.matches("input")) this.#textarea.focus({ preventScroll: true });
  }

  /**
   * Replace the selection. `execCommand` is deprecated, but no other API adds to the browser's undo stack.
   * @param {string} text
   */
  #insertText(text) {
    this.#textarea.focus();
    document.execCommand(text ? "insertText" : "delete", false, text);
  }

  /** @param {RevisionView} revision */
  #restoreRevision({ text, status, is_inherited }) {
    this.replaceText(text);
    // An inherited revision transcribes a different span of audio, so it needs review before it is saved.
    if (is_inherited) return;
    switch (status) {
      case "corrected":
      case "approved":
        this.submitDecision("accept");
        break;
      case "no_speech":
      case "overlap":
      case "other_language":
      case "unsure":
        this.submitDecision(status);
        break;
    }
  }

  /** @param {Span} span */
  async #resizeSegment(span) {
    // Enter on a handle commits the move, and the blur that may follow must not commit it again.
    if (this.isBusy) return;
    await this.#lockUntilSettled(this.#session.resizeSegment(this.#entry, span, this.#textarea.value));
  }

  /** @param {Promise<void>} request */
  async #lockUntilSettled(request) {
    this.#textarea.readOnly = true;
    try {
      await request;
    } finally {
      this.#textarea.readOnly = false;
      this.playback.renderWaveform();
    }
  }
}
