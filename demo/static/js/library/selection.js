// The selected recordings, which may be on several pages, and the bar that acts on them.

/** @import { CallRpc } from "../lib/rpc.js" */
/** @import { LibraryRpc, RecordingQuery, RecordingSummary } from "../types.js" */
import { MAX_SELECTION_SIZE } from "../constants.js";
import { createDownloadControl } from "../documents/download-control.js";
import { wrapWithErrorDisplay } from "../lib/component.js";
import { createElement, queryParts } from "../lib/dom.js";

/**
 * @typedef {object} SelectionContext
 * @property {CallRpc<LibraryRpc>} callRpc
 * @property {HTMLElement} alert
 * @property {() => boolean} isAdmin
 * @property {() => RecordingQuery} getQuery
 * @property {(recordingIds: number[]) => Promise<void>} deleteRecordings
 */

export class RecordingSelection {
  /** @type {Map<number, string>} The language code of each selected recording, by ID. */
  #languages = new Map();
  /** @type {Map<number, HTMLInputElement>} The displayed page's checkboxes, by recording ID. */
  #checkboxes = new Map();
  #totalCount = 0;
  #parts;
  #context;
  #downloadControl;

  /**
   * @param {HTMLElement} root
   * @param {SelectionContext} context
   */
  constructor(root, context) {
    this.#context = context;
    this.#parts = queryParts(root, {
      selectionBar: HTMLElement,
      selectAll: HTMLInputElement,
      selectionCount: HTMLElement,
      selectionActions: HTMLFieldSetElement,
      deleteSelection: HTMLButtonElement,
    });
    const { callRpc, alert, deleteRecordings } = context;
    const { selectAll, selectionActions, deleteSelection } = this.#parts;
    const getRecordingIds = () => Array.from(this.#languages.keys());
    this.#downloadControl = createDownloadControl({ callRpc, getRecordingIds });
    selectionActions.prepend(this.#downloadControl.element);
    selectAll.addEventListener(
      "change",
      wrapWithErrorDisplay(alert, () => (selectAll.checked ? this.#selectAll() : this.clearSelection())),
    );
    deleteSelection.addEventListener(
      "click",
      wrapWithErrorDisplay(alert, () => deleteRecordings(getRecordingIds())),
    );
  }

  /**
   * Discard the checkboxes of the previous page.
   * @param {number} totalCount The number of recordings on all pages.
   */
  startPage(totalCount) {
    this.#totalCount = totalCount;
    this.#checkboxes.clear();
    this.#render();
  }

  /** @param {RecordingSummary} recording */
  createCheckbox(recording) {
    const { id, name } = recording;
    const checkbox = createElement("input", { type: "checkbox", "aria-label": `Select ${name}` });
    checkbox.checked = this.#languages.has(id);
    checkbox.addEventListener("change", () => {
      if (checkbox.checked) this.#languages.set(id, recording.language);
      else this.#languages.delete(id);
      this.#render();
    });
    this.#checkboxes.set(id, checkbox);
    return checkbox;
  }

  /** @param {RecordingSummary} recording A recording whose language may have changed. */
  updateRecording({ id, language }) {
    if (this.#languages.has(id)) this.#languages.set(id, language);
    this.#render();
  }

  /** @param {number[]} recordingIds */
  deselectRecordings(recordingIds) {
    for (const recordingId of recordingIds) this.#languages.delete(recordingId);
    this.#render();
  }

  clearSelection() {
    this.#languages = new Map();
    this.#render();
  }

  async #selectAll() {
    const { callRpc, getQuery } = this.#context;
    const languages = this.#languages; // clearSelection replaces the map, which discards a late response
    try {
      const matches = await callRpc("select_recordings", { query: getQuery() });
      for (const [id, language] of Object.entries(matches)) languages.set(Number(id), language);
    } finally {
      this.#render();
    }
  }

  #render() {
    const { selectionBar, selectAll, selectionCount, selectionActions, deleteSelection } = this.#parts;
    const selectedCount = this.#languages.size;
    for (const [id, checkbox] of this.#checkboxes) checkbox.checked = this.#languages.has(id);
    selectionBar.hidden = this.#totalCount === 0 && selectedCount === 0;
    selectAll.checked = selectedCount > 0 && selectedCount >= Math.min(this.#totalCount, MAX_SELECTION_SIZE);
    selectAll.indeterminate = selectedCount > 0 && !selectAll.checked;
    selectionCount.textContent = selectedCount > 0 ? `${selectedCount.toLocaleString()} selected` : "";
    selectionActions.disabled = selectedCount === 0;
    deleteSelection.hidden = !this.#context.isAdmin();
    this.#downloadControl.setLanguages(this.#languages.values());
  }
}
