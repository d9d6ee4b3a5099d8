// The glossary dialog.

/** @import { ReviewSession } from "./session.js" */
import { wrapWithErrorDisplay } from "../lib/component.js";
import { createButton, createElement, queryParts, replaceChildren } from "../lib/dom.js";
import { formatCount, getLanguageAttributes } from "../lib/format.js";
import { isComposing } from "./keybindings.js";
import { queryTextField } from "./text-field.js";

const MAX_LISTED_TERMS = 100;
const WORD_PATTERN = /[\p{L}\p{M}\p{N}'‘’`´ʻʼ-]+/gu;

/**
 * Return the selected text or, with no selection, the word at the cursor or the last one before it.
 * @param {Pick<HTMLTextAreaElement, "value" | "selectionStart" | "selectionEnd">} textarea
 */
function getSelectedTerm({ value, selectionStart, selectionEnd }) {
  if (selectionStart !== selectionEnd) return value.slice(selectionStart, selectionEnd).trim();
  const words = Array.from(value.matchAll(WORD_PATTERN));
  return words.findLast((match) => match.index <= selectionStart)?.[0] ?? "";
}

export class GlossaryDialog {
  #language = "";
  #parts;
  #textField;
  #session;

  /**
   * @param {HTMLElement} root
   * @param {ReviewSession} session
   */
  constructor(root, session) {
    this.#session = session;
    this.#textField = queryTextField(root);
    this.#parts = queryParts(root, {
      glossaryDialog: HTMLDialogElement,
      glossaryAlert: HTMLElement,
      glossarySummary: HTMLElement,
      termInput: HTMLTextAreaElement,
      addTerms: HTMLButtonElement,
      terms: HTMLElement,
      hint: HTMLElement,
    });
    const addTerms = wrapWithErrorDisplay(this.#parts.glossaryAlert, () => this.#addTerms());
    this.#parts.addTerms.addEventListener("click", addTerms);
    this.#parts.termInput.addEventListener("keydown", (event) => {
      if (event.key !== "Enter" || event.shiftKey || isComposing(event)) return;
      event.preventDefault();
      addTerms();
    });
  }

  /** @param {string} language */
  show(language) {
    const { termInput, glossaryDialog, glossaryAlert } = this.#parts;
    this.#language = language;
    termInput.value = getSelectedTerm(this.#textField);
    glossaryDialog.showModal();
    const loadTerms = wrapWithErrorDisplay(glossaryAlert, async () => {
      this.#renderTerms(await this.#session.callRpc("list_glossary_terms", { language }));
    });
    loadTerms();
  }

  async #addTerms() {
    const { termInput, glossaryDialog, hint } = this.#parts;
    await this.#updateGlossary(termInput.value.split("\n"), []);
    glossaryDialog.close();
    hint.textContent = termInput.value.trim() ? "Added to the glossary." : "";
  }

  /**
   * @param {string[]} addedTerms
   * @param {string[]} removedTerms
   */
  #updateGlossary(addedTerms, removedTerms) {
    const params = { language: this.#language, added_terms: addedTerms, removed_terms: removedTerms };
    return this.#session.callRpc("update_glossary", params);
  }

  /** @param {string[]} terms Oldest first. */
  #renderTerms(terms) {
    const truncationNote =
      terms.length > MAX_LISTED_TERMS ? ` The newest ${MAX_LISTED_TERMS} are shown.` : "";
    this.#parts.glossarySummary.textContent = `${formatCount(terms.length, "term")}, used for new drafts.${truncationNote}`;
    const listedTerms = terms.toReversed().slice(0, MAX_LISTED_TERMS);
    replaceChildren(
      this.#parts.terms,
      listedTerms.map((term) => this.#createTermItem(term)),
    );
  }

  /** @param {string} term */
  #createTermItem(term) {
    const attributes = getLanguageAttributes(this.#language, this.#session.getLanguage(this.#language));
    const removeTerm = wrapWithErrorDisplay(this.#parts.glossaryAlert, async () => {
      this.#renderTerms(await this.#updateGlossary([], [term]));
    });
    return createElement(
      "li",
      { class: "row" },
      createElement("bdi", { class: "grow", ...attributes }, term),
      createButton("Remove", removeTerm, { class: "small", "aria-label": `Remove ${term}` }),
    );
  }
}
