// The find and replace dialog.

/** @import { Replacement, ReplacementPreview } from "../types.js" */
/** @import { ReviewSession } from "./session.js" */
import { wrapWithErrorDisplay } from "../lib/component.js";
import { createElement, queryParts, replaceChildren } from "../lib/dom.js";
import { formatCount, getLanguageAttributes } from "../lib/format.js";
import { loadPreference, savePreference } from "../lib/preferences.js";
import { createStaleResponseFilter } from "../lib/rpc.js";
import { debounce } from "../lib/timers.js";
import { queryTextField } from "./text-field.js";

const PREVIEW_DELAY_MS = 250;
const REPLACEMENT_TIMEOUT_MS = 600_000; // it may revise every segment of the language

export class FindReplaceDialog {
  #language = "";
  /** @type {Replacement | null} Only a replacement whose preview is displayed can be applied. */
  #previewedReplacement = null;
  #previewFilter = createStaleResponseFilter();
  #parts;
  #textField;
  #session;
  #schedulePreview;

  /**
   * @param {HTMLElement} root
   * @param {ReviewSession} session
   */
  constructor(root, session) {
    this.#session = session;
    this.#textField = queryTextField(root);
    this.#parts = queryParts(root, {
      replaceDialog: HTMLDialogElement,
      replaceAlert: HTMLElement,
      replaceSummary: HTMLElement,
      findInput: HTMLInputElement,
      replaceInput: HTMLInputElement,
      wholeWords: HTMLInputElement,
      applyReplacement: HTMLButtonElement,
      undoReplacement: HTMLButtonElement,
      replacementExamples: HTMLElement,
    });
    const { replaceAlert, findInput, replaceInput, wholeWords, applyReplacement, undoReplacement } =
      this.#parts;
    const loadPreview = wrapWithErrorDisplay(replaceAlert, () => this.#loadPreview());
    const handleApply = wrapWithErrorDisplay(replaceAlert, () => this.#applyReplacement());
    const handleUndo = wrapWithErrorDisplay(replaceAlert, () => this.#undoReplacement());
    this.#schedulePreview = debounce(loadPreview, PREVIEW_DELAY_MS);
    for (const input of [findInput, replaceInput, wholeWords]) {
      input.addEventListener("input", () => this.#restartPreview());
    }
    applyReplacement.addEventListener("click", handleApply);
    undoReplacement.addEventListener("click", handleUndo);
  }

  /** @param {string} language */
  show(language) {
    const { findInput, replaceDialog } = this.#parts;
    const textarea = this.#textField;
    const selectedText = textarea.value.slice(textarea.selectionStart, textarea.selectionEnd).trim();
    this.#language = language;
    if (selectedText) findInput.value = selectedText;
    replaceDialog.showModal();
    this.#restartPreview();
  }

  #restartPreview() {
    this.#clearPreview("");
    this.#schedulePreview();
  }

  /** @param {string} summary */
  #clearPreview(summary) {
    this.#previewFilter.invalidate();
    this.#previewedReplacement = null;
    this.#parts.applyReplacement.disabled = true;
    this.#parts.undoReplacement.hidden = !loadPreference("replaced");
    this.#parts.replaceSummary.textContent = summary;
    replaceChildren(this.#parts.replacementExamples);
  }

  async #loadPreview() {
    const { findInput, replaceInput, wholeWords } = this.#parts;
    if (!findInput.value) return;
    const replacement = {
      language: this.#language,
      find: findInput.value,
      replace: replaceInput.value,
      whole_words: wholeWords.checked,
    };
    const request = this.#session.outbox
      .flush()
      .then(() => this.#session.callRpc("preview_replacement", { replacement }));
    const preview = await this.#previewFilter.keepLatest(request);
    if (!preview) return;
    this.#previewedReplacement = replacement;
    this.#renderPreview(preview);
  }

  /** @param {ReplacementPreview} preview */
  #renderPreview({ segment_count, examples }) {
    const attributes = getLanguageAttributes(this.#language, this.#session.getLanguage(this.#language));
    const truncationNote = segment_count > examples.length ? ` The first ${examples.length} are shown.` : "";
    this.#parts.applyReplacement.disabled = segment_count === 0;
    this.#parts.replaceSummary.textContent = `${formatCount(segment_count, "segment")} would change.${truncationNote}`;
    const items = examples.map(({ text_before, text_after, is_draft }) =>
      createElement(
        "li",
        {},
        createElement("del", attributes, text_before),
        createElement("ins", attributes, text_after),
        is_draft && createElement("span", { class: "badge" }, "stays a draft"),
      ),
    );
    replaceChildren(this.#parts.replacementExamples, items);
  }

  async #applyReplacement() {
    if (!this.#previewedReplacement) return;
    this.#parts.applyReplacement.disabled = true;
    const params = { reviewer: this.#session.reviewer, replacement: this.#previewedReplacement };
    const result = await this.#session.callRpc("apply_replacement", params, REPLACEMENT_TIMEOUT_MS);
    savePreference("replaced", result.batch_id);
    this.#clearPreview(`${formatCount(result.segment_count, "segment")} changed.`);
    await this.#session.reloadAfterReplacement();
  }

  async #undoReplacement() {
    const batchId = loadPreference("replaced");
    if (!batchId) return;
    await this.#session.outbox.flush();
    const params = { reviewer: this.#session.reviewer, batch_id: batchId };
    const result = await this.#session.callRpc("undo_replacement", params, REPLACEMENT_TIMEOUT_MS);
    savePreference("replaced", null);
    let summary = `${formatCount(result.restored_count, "segment")} restored.`;
    if (result.skipped_count > 0) {
      summary += ` Skipped ${formatCount(result.skipped_count, "segment")} that had been edited since.`;
    }
    this.#clearPreview(summary);
    await this.#session.reloadAfterReplacement();
  }
}
