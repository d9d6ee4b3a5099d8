// Every model's transcript beside the current text, and the controls that run another model.

/** @import { CallRpc } from "../lib/rpc.js" */
/** @import { ComparedModel, JobStatus, RecordingRpc } from "../types.js" */
/** @import { TranscriptEntry } from "./recording-queue.js" */
import { wrapWithErrorDisplay } from "../lib/component.js";
import {
  createButton,
  createElement,
  queryParts,
  renderIfChanged,
  replaceChildren,
  setOptions,
} from "../lib/dom.js";
import { formatModelName, formatTimestamp } from "../lib/format.js";
import { formatJobStatusWithModels } from "../lib/job-status.js";
import { createPoller } from "../lib/polling.js";
import { renderDraftCell } from "../transcribe/model-column.js";

const ROWS_PER_SECTION = 40; // a section's drafts are fetched when it nears the viewport
const JOB_POLL_INTERVAL_MS = 1000;

/**
 * @typedef {object} ComparisonCallbacks
 * @property {(language: string) => {lang: string, dir: string}} getLanguageAttributes
 * @property {(entry: TranscriptEntry) => void} onPlay
 * @property {(entry: TranscriptEntry) => void} onEdit
 * @property {() => void} onDraftsChange
 */

export class ComparisonView {
  /** @type {{recordingId: number, entries: readonly TranscriptEntry[]} | null} Null while it is hidden. */
  #source = null;
  /** @type {ComparedModel[]} */
  #models = [];
  /** @type {JobStatus | null} */
  #job = null;
  /** @type {Map<Element, TranscriptEntry[]>} */
  #sections = new Map();
  #observer;
  #startPolling;
  #parts;
  #callRpc;
  #callbacks;

  /**
   * @param {HTMLElement} root
   * @param {CallRpc<RecordingRpc>} callRpc
   * @param {ComparisonCallbacks} callbacks
   * @param {AbortSignal} signal
   */
  constructor(root, callRpc, callbacks, signal) {
    this.#callRpc = callRpc;
    this.#callbacks = callbacks;
    this.#parts = queryParts(root, {
      comparisonScroller: HTMLElement,
      comparisonTable: HTMLTableElement,
      modelSelect: HTMLSelectElement,
      runModel: HTMLButtonElement,
      cancelModel: HTMLButtonElement,
      modelStatus: HTMLElement,
      modelErrors: HTMLElement,
      alert: HTMLElement,
    });
    const { alert, runModel, cancelModel, comparisonScroller } = this.#parts;
    const loadSection = wrapWithErrorDisplay(alert, (/** @type {Element} */ body) => this.#loadSection(body));
    this.#observer = new IntersectionObserver(
      (records) => {
        for (const { isIntersecting, target } of records) if (isIntersecting) loadSection(target);
      },
      { root: comparisonScroller, rootMargin: "100%" },
    );
    this.#startPolling = createPoller(async (isStale) => {
      await wrapWithErrorDisplay(alert, () => this.#loadModels(isStale))();
      return this.#source && this.#job?.state === "running" ? JOB_POLL_INTERVAL_MS : null;
    }, signal);
    runModel.addEventListener(
      "click",
      wrapWithErrorDisplay(alert, () => this.#runModel()),
    );
    cancelModel.addEventListener(
      "click",
      wrapWithErrorDisplay(alert, () => this.#cancelJob()),
    );
  }

  get isShown() {
    return this.#source !== null;
  }

  /**
   * @param {number} recordingId
   * @param {readonly TranscriptEntry[]} entries
   */
  show(recordingId, entries) {
    this.#source = { recordingId, entries };
    this.#startPolling();
  }

  hide() {
    this.#source = null;
    renderIfChanged(this.#parts.comparisonTable, null, () => null);
  }

  /** @param {TranscriptEntry | undefined} entry The one that is playing. */
  highlightEntry(entry) {
    const { comparisonTable } = this.#parts;
    comparisonTable.querySelector(".playing")?.classList.remove("playing");
    comparisonTable.querySelector(`[data-id="${entry?.id}"]`)?.classList.add("playing");
  }

  /** @param {() => boolean} isStale */
  async #loadModels(isStale) {
    const source = this.#source;
    if (!source) return;
    const view = await this.#callRpc("get_model_comparison", { recording_id: source.recordingId });
    if (isStale() || source !== this.#source) return;
    const wasRunning = this.#job?.state === "running";
    this.#models = view.comparison.models;
    this.#job = view.comparison.job;
    this.#renderControls(view.available_models, source.entries.length);
    this.#renderTable(source.entries);
    if (wasRunning) this.#callbacks.onDraftsChange();
  }

  /**
   * @param {string[]} availableModels
   * @param {number} segmentCount
   */
  #renderControls(availableModels, segmentCount) {
    const { modelSelect, runModel, cancelModel, modelStatus, modelErrors } = this.#parts;
    const job = this.#job;
    const isRunning = job?.state === "running";
    const completeModels = this.#models
      .filter((model) => model.draft_count >= segmentCount)
      .map(({ name }) => name);
    const options = availableModels
      .filter((name) => !completeModels.includes(name))
      .map((name) => [name, name]);
    if (!isRunning) setOptions(modelSelect, options, modelSelect.value);
    modelSelect.disabled = isRunning || options.length === 0;
    runModel.disabled = modelSelect.disabled;
    cancelModel.hidden = !isRunning;
    modelStatus.textContent = isRunning ? formatJobStatusWithModels(job) : "";
    const failures = Object.entries(job?.models ?? {}).map(
      ([name, { error }]) => error && `${name}: ${error}`,
    );
    replaceChildren(
      modelErrors,
      [...(job?.errors ?? []), ...failures].map((message) => message && createElement("li", {}, message)),
    );
  }

  /** @param {readonly TranscriptEntry[]} entries */
  #renderTable(entries) {
    const names = this.#models.map(({ name }) => name);
    renderIfChanged(this.#parts.comparisonTable, [names, entries.map(({ id }) => id)], () => {
      this.#sections.clear();
      for (let index = 0; index < entries.length; index += ROWS_PER_SECTION) {
        const body = createElement(
          "tbody",
          { class: "pending" },
          createElement("tr", {}, createElement("td")),
        );
        this.#sections.set(body, entries.slice(index, index + ROWS_PER_SECTION));
      }
      const titles = ["Current text", ...names.map(formatModelName)];
      const headings = titles.map((title) => createElement("th", { scope: "col" }, title));
      const head = createElement("thead", {}, createElement("tr", {}, createElement("td"), headings));
      return [head, Array.from(this.#sections.keys())];
    });
    // Observing again reports the sections that are visible, which fetches any new drafts.
    this.#observer.disconnect();
    for (const body of this.#sections.keys()) this.#observer.observe(body);
  }

  /** @param {Element} body */
  async #loadSection(body) {
    const entries = this.#sections.get(body) ?? [];
    this.#observer.unobserve(body);
    const drafts = await this.#callRpc("compare_drafts", { segment_ids: entries.map(({ id }) => id) });
    body.classList.remove("pending");
    renderIfChanged(body, [drafts, entries.map(({ segment }) => segment.text)], () =>
      entries.map((entry) => {
        const attributes = this.#callbacks.getLanguageAttributes(entry.segment.language);
        const cells = this.#models.map(({ name }) => {
          const draft = drafts.find(({ segment_id, model }) => segment_id === entry.id && model === name);
          // Another model may write another language, so its direction follows from its text.
          const cell = createElement("td", {
            "data-model": formatModelName(name),
            lang: attributes.lang,
            dir: "auto",
          });
          renderDraftCell(cell, draft ?? null, draft?.tokens);
          return cell;
        });
        return this.#createRow(entry, attributes, cells);
      }),
    );
  }

  /**
   * @param {TranscriptEntry} entry
   * @param {{lang: string, dir: string}} attributes
   * @param {HTMLElement[]} draftCells
   */
  #createRow(entry, attributes, draftCells) {
    const timestamp = formatTimestamp(entry.segment.start);
    const heading = createElement(
      "th",
      { scope: "row" },
      // The button gives keyboard access; its click bubbles to the row.
      createElement("button", { type: "button", "aria-label": `Play from ${timestamp}` }, `▶ ${timestamp}`),
      entry.isEditable &&
        createButton("Edit", () => this.#callbacks.onEdit(entry), {
          class: "edit",
          "aria-label": `Edit ${timestamp}`,
        }),
    );
    const textCell = createElement("td", { "data-model": "Current text", ...attributes }, entry.segment.text);
    const row = createElement("tr", { "data-id": entry.id }, heading, textCell, draftCells);
    row.addEventListener("click", () => {
      if (this.isShown && getSelection()?.isCollapsed !== false) this.#callbacks.onPlay(entry);
    });
    return row;
  }

  async #runModel() {
    const { runModel, modelSelect } = this.#parts;
    if (!this.#source) return;
    runModel.disabled = true; // a double click starts one job
    try {
      await this.#callRpc("run_model", { recording_id: this.#source.recordingId, model: modelSelect.value });
    } catch (error) {
      runModel.disabled = false;
      throw error;
    }
    await this.#startPolling();
  }

  async #cancelJob() {
    if (this.#job) await this.#callRpc("cancel_job", { job_id: this.#job.id });
  }
}
