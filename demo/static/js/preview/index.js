// The preview of the files to import, in which the user chooses the text column or the tiers.

/** @import { MountContext } from "../lib/component.js" */
/** @import { CallRpc } from "../lib/rpc.js" */
/** @import { ImportPreview, PreviewRpc, SourcePreview } from "../types.js" */
import { NO_TEXT_COLUMN } from "../constants.js";
import { wrapWithErrorDisplay } from "../lib/component.js";
import { createElement, queryParts, renderIfChanged, replaceChildren, setOptions } from "../lib/dom.js";
import { formatCount } from "../lib/format.js";
import { createRpcClient, createStaleResponseFilter } from "../lib/rpc.js";

/**
 * The server sets `paths`. The choices are inputs of the Import button; without them, text is detected.
 * @typedef {{paths: string[], text_column?: string | null, tiers?: string[]}} Selection
 */

const PREVIEW_TIMEOUT_MS = 600_000; // a large zip is extracted first
const MAX_TABLES = 3;

/** @param {MountContext<Selection>} context */
export function mount({ element, server, props, watch }) {
  /** @type {CallRpc<PreviewRpc>} */
  const callRpc = createRpcClient(server);
  const parts = queryParts(element, {
    summary: HTMLElement,
    alert: HTMLElement,
    choices: HTMLElement,
    messages: HTMLElement,
    tables: HTMLElement,
  });
  const responseFilter = createStaleResponseFilter();

  const refresh = wrapWithErrorDisplay(parts.alert, async () => {
    const { paths, text_column = null, tiers = [] } = props.value;
    if (paths.length === 0) {
      responseFilter.invalidate();
      renderPreview(null);
      return;
    }
    parts.summary.textContent = "Reading the files…";
    const request = callRpc(
      "preview_import",
      { paths: [...paths], text_column, tiers: [...tiers] },
      PREVIEW_TIMEOUT_MS,
    );
    const preview = await responseFilter.keepLatest(request).catch((error) => {
      renderPreview(null);
      throw error;
    });
    if (preview) renderPreview(preview);
  });

  /** @param {Partial<Selection>} choices */
  function updateSelection(choices) {
    props.value = { ...props.value, ...choices };
    refresh();
  }

  /** @param {ImportPreview | null} preview */
  function renderPreview(preview) {
    const sources = preview?.sources ?? [];
    const columns = listNames(sources, "columns", "available");
    const tiers = listNames(sources, "tiers", "available");
    parts.summary.textContent = preview ? formatSummary(preview) : "";
    // The controls are kept while the user chooses, so that they keep the focus.
    renderIfChanged(parts.choices, [props.value.paths, columns, tiers], () => [
      columns.length > 0 &&
        createColumnSelect(columns, listNames(sources, "columns", "selected"), updateSelection),
      tiers.length > 0 &&
        createTierCheckboxes(tiers, listNames(sources, "tiers", "selected"), updateSelection),
    ]);
    replaceChildren(parts.messages, preview && createMessageItems(preview));
    replaceChildren(parts.tables, sources.slice(0, MAX_TABLES).map(createTable));
  }

  watch("value", refresh);
  refresh();
}

/**
 * @param {SourcePreview[]} sources
 * @param {SourcePreview["kind"]} kind
 * @param {"available" | "selected"} field
 */
function listNames(sources, kind, field) {
  return [...new Set(sources.filter((source) => source.kind === kind).flatMap((source) => source[field]))];
}

/** @param {ImportPreview} preview */
function formatSummary({ audio_file_count, transcribed_row_count }) {
  const rows = formatCount(transcribed_row_count, "row");
  return `To import: ${formatCount(audio_file_count, "audio file")}, ${rows} with text.`;
}

/**
 * @param {string[]} names
 * @param {string[]} detectedNames
 * @param {(choices: Partial<Selection>) => void} onSelect
 */
function createColumnSelect(names, detectedNames, onSelect) {
  const select = createElement("select", { "aria-label": "Text column" });
  setOptions(select, [
    ["", `Detected: ${detectedNames.join(", ") || "none"}`],
    ...names.filter(Boolean).map((name) => [name, name]),
    [NO_TEXT_COLUMN, "No text, only the audio"],
  ]);
  select.addEventListener("change", () => onSelect({ text_column: select.value || null }));
  return createElement("label", {}, "Text column", select);
}

/**
 * @param {string[]} names
 * @param {string[]} detectedNames
 * @param {(choices: Partial<Selection>) => void} onSelect
 */
function createTierCheckboxes(names, detectedNames, onSelect) {
  const checkboxes = names.map((name) =>
    createElement("input", { type: "checkbox", value: name, checked: detectedNames.includes(name) }),
  );
  const fieldset = createElement(
    "fieldset",
    { class: "row" },
    createElement("legend", {}, "Transcription tiers"),
    checkboxes.map((checkbox) => createElement("label", {}, checkbox, checkbox.value)),
  );
  fieldset.addEventListener("change", () => {
    onSelect({ tiers: checkboxes.filter((checkbox) => checkbox.checked).map((checkbox) => checkbox.value) });
  });
  return fieldset;
}

/** @param {ImportPreview} preview */
function createMessageItems({ errors, warnings, omitted_message_count }) {
  return [
    errors.map((message) => createElement("li", { class: "error-message" }, message)),
    warnings.map((message) => createElement("li", { class: "muted" }, message)),
    omitted_message_count > 0 && createElement("li", { class: "muted" }, `and ${omitted_message_count} more`),
  ];
}

/** @param {SourcePreview} preview */
function createTable({ source, available, selected, rows }) {
  const classes = available.map((name) => selected.includes(name) && "selected");
  const headers = available.map((name, index) =>
    createElement(
      "th",
      { scope: "col", class: classes[index] },
      createElement("bdi", {}, name),
      classes[index] && [" ", createElement("span", { class: "badge" }, "text")],
    ),
  );
  const bodyRows = rows.map((cells) =>
    createElement(
      "tr",
      {},
      cells.map((cell, index) => createElement("td", { class: classes[index], dir: "auto" }, cell)),
    ),
  );
  const table = createElement(
    "table",
    {},
    createElement("thead", {}, createElement("tr", {}, headers)),
    createElement("tbody", {}, bodyRows),
  );
  const scrollerAttributes = { class: "table-scroller", role: "region", "aria-label": source, tabindex: 0 };
  return [createElement("p", { class: "name" }, source), createElement("div", scrollerAttributes, table)];
}
