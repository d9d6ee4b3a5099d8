// The table of results: a row for each segment, and a column for each model.

/** @import { Span } from "../audio/samples.js" */
/** @import { CallRpc } from "../lib/rpc.js" */
/** @import { ModelColumn, ModelDescription, ModelPreview, TranscribeRpc, TranscriptionView } from "../types.js" */
/** @import { ColumnActions } from "./model-column.js" */
import { AudioClip, AudioPlayer } from "../audio/player.js";
import { wrapWithErrorDisplay } from "../lib/component.js";
import { createElement, queryParts, renderIfChanged } from "../lib/dom.js";
import { formatTimestamp } from "../lib/format.js";
import { createStaleResponseFilter } from "../lib/rpc.js";
import { renderDraftCell, renderPreviewHeading, renderResultHeading } from "./model-column.js";

/** @typedef {{ span: Span, recordingId: number, speaker: string | null }} RowSegment */

export class ResultsTable {
  #clipFilter = createStaleResponseFilter();
  #player = new AudioPlayer(() => this.#handlePlayerChange());
  #parts;
  #callRpc;
  #actions;

  /**
   * @param {HTMLElement} root
   * @param {CallRpc<TranscribeRpc>} callRpc
   * @param {ColumnActions} actions
   */
  constructor(root, callRpc, actions) {
    this.#callRpc = callRpc;
    this.#actions = actions;
    this.#parts = queryParts(root, {
      headings: HTMLTableRowElement,
      rows: HTMLTableSectionElement,
      alert: HTMLElement,
    });
  }

  pausePlayback() {
    this.#player.pause();
  }

  /** @param {ModelPreview} preview */
  renderPreview(preview) {
    const headings = this.#renderLayout(preview.models, []);
    for (const [index, description] of preview.models.entries()) {
      renderPreviewHeading(headings[index], description, preview);
    }
  }

  /** @param {TranscriptionView} transcription */
  renderResults(transcription) {
    const { results, models: descriptions } = transcription;
    const segments = results.spans.map((span, index) => ({
      span,
      recordingId: results.span_recording_ids[index],
      speaker: results.span_speakers[index],
    }));
    const headings = this.#renderLayout(descriptions, segments);
    for (const [index, column] of results.columns.entries()) {
      renderResultHeading(headings[index], descriptions[index], column, transcription, this.#actions);
      this.#renderCells(index, column);
    }
  }

  /**
   * Create the empty cells, unless they exist already. Returns the heading cell of each model.
   * @param {ModelDescription[]} descriptions
   * @param {RowSegment[]} segments
   */
  #renderLayout(descriptions, segments) {
    const { headings, rows } = this.#parts;
    const titles = descriptions.map(({ title, name }) => title ?? name);
    renderIfChanged(headings, titles, () => [
      createElement("td"),
      titles.map(() => createElement("th", { scope: "col" })),
    ]);
    renderIfChanged(rows, [titles, segments], () =>
      segments.map((segment) => this.#createRow(segment, titles)),
    );
    return Array.from(headings.querySelectorAll("th"));
  }

  /**
   * @param {number} columnIndex
   * @param {ModelColumn} column
   */
  #renderCells(columnIndex, { cells, diff, languages, right_to_left }) {
    for (const [rowIndex, draft] of cells.entries()) {
      const cell = this.#parts.rows.rows[rowIndex].cells[columnIndex + 1]; // after the timestamp
      cell.dir = right_to_left ? "rtl" : "auto";
      if (languages.length === 1) cell.lang = languages[0];
      renderDraftCell(cell, draft, diff?.rows[rowIndex]);
    }
  }

  /**
   * @param {RowSegment} segment
   * @param {string[]} modelTitles
   */
  #createRow({ span, recordingId, speaker }, modelTitles) {
    const timestamp = formatTimestamp(span[0]);
    // The button gives keyboard access; its click bubbles to the row.
    const buttonAttributes = { type: "button", "aria-label": `Play from ${timestamp}` };
    const row = createElement(
      "tr",
      {},
      createElement(
        "th",
        { scope: "row" },
        createElement("button", buttonAttributes, `▶ ${timestamp}`),
        speaker ? createElement("div", {}, speaker) : [],
      ),
      modelTitles.map((title) => createElement("td", { "data-model": title })),
    );
    const handleClick = wrapWithErrorDisplay(this.#parts.alert, async () => {
      const isSelectingText = getSelection()?.isCollapsed === false;
      if (!isSelectingText) await this.#togglePlayback(row, recordingId, span);
    });
    row.addEventListener("click", handleClick);
    return row;
  }

  /**
   * @param {HTMLElement} row
   * @param {number} recordingId
   * @param {Span} span
   */
  async #togglePlayback(row, recordingId, span) {
    if (row.classList.contains("playing")) {
      this.#player.pause();
      return;
    }
    const clip = await this.#clipFilter.keepLatest(AudioClip.load(this.#callRpc, recordingId, span));
    if (!clip) return;
    this.#player.play(clip, ...span);
    row.classList.add("playing");
  }

  #handlePlayerChange() {
    if (!this.#player.isPlaying) this.#parts.rows.querySelector(".playing")?.classList.remove("playing");
  }
}
