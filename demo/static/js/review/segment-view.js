// Rendering the open segment: its location, neighbors, drafts, hints and revision history.

/** @import { DraftView, ReviewLanguage, RevisionView, SegmentView, Word } from "../types.js" */
/** @import { QueueEntry } from "./segment-queue.js" */
import { describeAlignmentIssue } from "../imports/alignment-issues.js";
import { getErrorMessage } from "../lib/component.js";
import { createButton, createElement, queryParts, renderIfChanged, replaceChildren } from "../lib/dom.js";
import {
  formatDateTime,
  formatModelName,
  formatTimestamp,
  getLanguageAttributes,
  STATUS_LABELS,
} from "../lib/format.js";
import { createRecordingLink } from "../lib/navigation.js";

export const LOW_CONFIDENCE_THRESHOLD = 0.5;
const DIGITS_AND_SYMBOLS = /[\p{N}\p{Sc}%&+=@]+/gu;

/** @typedef {ReturnType<typeof getLanguageAttributes>} LanguageAttributes */

/**
 * @typedef {object} SegmentPanelCallbacks
 * @property {(startSample: number) => void} onPlayWord
 * @property {(text: string) => void} onUseText
 * @property {(text: string) => void} onInsertText
 * @property {(revision: RevisionView) => void} onRestoreRevision
 */

export class SegmentPanel {
  #parts;
  #callbacks;

  /**
   * @param {HTMLElement} root
   * @param {SegmentPanelCallbacks} callbacks
   */
  constructor(root, callbacks) {
    this.#callbacks = callbacks;
    this.#parts = queryParts(root, {
      segmentPanel: HTMLElement,
      location: HTMLElement,
      reviewReason: HTMLElement,
      textarea: HTMLElement,
      previousText: HTMLElement,
      nextText: HTMLElement,
      hint: HTMLElement,
      notice: HTMLElement,
      specialCharacters: HTMLElement,
      drafts: HTMLElement,
      historyDialog: HTMLDialogElement,
      revisions: HTMLElement,
    });
  }

  /**
   * Render the parts that can change while `entry` stays open.
   * @param {QueueEntry | undefined} entry
   */
  renderContext(entry) {
    const { segmentPanel, previousText, nextText, notice } = this.#parts;
    segmentPanel.hidden = !entry;
    if (!entry) return;
    previousText.textContent = entry.segment.previous_segment?.text ?? "";
    nextText.textContent = entry.segment.next_segment?.text ?? "";
    if (entry.clipError) notice.textContent = getErrorMessage(entry.clipError);
    else notice.textContent = entry.isLeasedElsewhere ? "Someone else has this segment open too." : "";
  }

  /**
   * @param {SegmentView} segment
   * @param {ReviewLanguage | undefined} language
   */
  renderSegment(segment, language) {
    const { textarea, previousText, nextText, location, specialCharacters, drafts } = this.#parts;
    const attributes = getLanguageAttributes(segment.language, language);
    for (const element of [textarea, previousText, nextText]) {
      element.lang = attributes.lang;
      element.dir = attributes.dir;
    }
    const statusLabel = formatStatusLabel(segment);
    replaceChildren(
      location,
      createRecordingLink(
        { recordingId: segment.recording_id, segmentId: segment.id },
        { title: "Open the recording page at this segment" },
        createElement("bdi", { class: "name" }, segment.recording_name),
      ),
      ` · ${formatTimestamp(segment.start)}`,
      segment.speaker && [" · ", createElement("bdi", {}, segment.speaker)],
      statusLabel && [" · ", createElement("span", { class: "badge" }, statusLabel)],
    );
    replaceChildren(this.#parts.reviewReason, createReviewReasons(segment));
    // Spaces separate the keys of a team-defined language, because one key can have several code points.
    const keys = language?.special_characters ?? "";
    const characters = keys.includes(" ") ? keys.trim().split(" ") : Array.from(keys);
    renderIfChanged(specialCharacters, characters, () =>
      characters.map((character) =>
        createButton(character, () => this.#callbacks.onInsertText(character), {
          "aria-label": `Insert ${character}`,
        }),
      ),
    );
    replaceChildren(
      drafts,
      segment.drafts.map((draft) => this.#createDraftItem(draft, attributes)),
    );
  }

  /**
   * Warn about digits and symbols in `text`, if the language's labels write numbers as words.
   * @param {string} text
   * @param {ReviewLanguage | undefined} language
   */
  renderHint(text, language) {
    const matches = language?.verbalizes_numbers ? text.match(DIGITS_AND_SYMBOLS) : null;
    this.#parts.hint.textContent = matches
      ? `Write ${matches.join(", ")} in words, as spoken. The model cannot learn digits or symbols.`
      : "";
  }

  /**
   * @param {RevisionView[]} revisions
   * @param {SegmentView} segment
   * @param {ReviewLanguage | undefined} language
   */
  showHistory(revisions, segment, language) {
    const attributes = getLanguageAttributes(segment.language, language);
    const items = revisions.map((revision) => this.#createRevisionItem(revision, attributes));
    if (items.length === 0) items.push(createElement("li", {}, "Nobody has saved this segment yet."));
    replaceChildren(this.#parts.revisions, items);
    this.#parts.historyDialog.showModal();
  }

  /**
   * @param {DraftView} draft
   * @param {LanguageAttributes} attributes
   */
  #createDraftItem({ model, text, words, has_repetition }, attributes) {
    const content = words.length > 0 ? words.map((word) => [this.#createWord(word), " "]) : text;
    return createElement(
      "li",
      {},
      createButton(formatModelName(model), () => this.#callbacks.onUseText(text), {
        "aria-label": `Use the draft of ${model}`,
        title: "Use this draft",
      }),
      createElement("p", attributes, content),
      has_repetition && createElement("span", { class: "badge" }, "repetition loop"),
    );
  }

  /** @param {Word} word */
  #createWord({ text, start, confidence }) {
    const element = createElement("span", { class: "word" }, text);
    element.classList.toggle("low-confidence", confidence < LOW_CONFIDENCE_THRESHOLD);
    element.addEventListener("click", () => this.#callbacks.onPlayWord(start));
    return element;
  }

  /**
   * @param {RevisionView} revision
   * @param {LanguageAttributes} attributes
   */
  #createRevisionItem(revision, attributes) {
    const details = createElement(
      "div",
      { class: "muted" },
      createElement("bdi", {}, revision.reviewer),
      ` · ${formatDateTime(revision.created_at)} · ${revision.action.replaceAll("_", " ")}`,
      revision.is_inherited && " · before a split, merge or resize",
      revision.is_undone && " · undone",
      revision.note && ` · ${revision.note}`,
    );
    const button = createButton(revision.is_inherited ? "Use this text" : "Restore", () => {
      this.#parts.historyDialog.close();
      this.#callbacks.onRestoreRevision(revision);
    });
    return createElement("li", {}, details, createElement("p", attributes, revision.text), button);
  }
}

/** @param {SegmentView} segment */
function formatStatusLabel({ status, decision, version }) {
  if (decision) return `${status === "new" ? "sent back" : STATUS_LABELS[status]} by ${decision.reviewer}`;
  return version && status === "new" ? STATUS_LABELS.new : "";
}

/**
 * Return the note of a send-back and the alignment issue, which tell the reviewer what to correct.
 * @param {SegmentView} segment
 */
function createReviewReasons({ decision, alignment_issue }) {
  const reasons = [decision?.note, describeAlignmentIssue(alignment_issue)];
  return reasons.filter(Boolean).map((reason) => createElement("p", { dir: "auto" }, reason));
}
