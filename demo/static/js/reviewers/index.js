// The Progress tab's table of reviewers. The component's value is the selected language code.

/** @import { MountContext } from "../lib/component.js" */
/** @import { CallRpc } from "../lib/rpc.js" */
/** @import { ReviewerProgress, ReviewersRpc } from "../types.js" */
import { saveFile } from "../documents/save-file.js";
import { observeVisibility, wrapWithErrorDisplay } from "../lib/component.js";
import { createElement, queryParts, replaceChildren } from "../lib/dom.js";
import { formatPercent } from "../lib/format.js";
import { createRpcClient, createStaleResponseFilter } from "../lib/rpc.js";

/** @type {{label: string, getValue: (row: ReviewerProgress) => number, decimals?: number}[]} */
const SUMMED_COLUMNS = [
  { label: "Segments", getValue: (row) => row.segment_count },
  { label: "Audio minutes", getValue: (row) => row.audio_seconds / 60, decimals: 1 },
  { label: "Minutes worked", getValue: (row) => row.work_seconds / 60, decimals: 1 },
  { label: "Checks made", getValue: (row) => row.check_count },
  { label: "Approved unchanged", getValue: (row) => row.agreement.unchanged_count },
  { label: "Fixed by others", getValue: (row) => row.agreement.edited_count },
  { label: "Sent back", getValue: (row) => row.agreement.sent_back_count },
];
const AGREEMENT_LABEL = "Agreement";

/** @param {MountContext<string | null>} context */
export function mount({ element, server, props, watch }) {
  /** @type {CallRpc<ReviewersRpc>} */
  const callRpc = createRpcClient(server);
  const parts = queryParts(element, {
    alert: HTMLElement,
    report: HTMLElement,
    download: HTMLButtonElement,
    header: HTMLElement,
    rows: HTMLElement,
    total: HTMLElement,
  });
  const labels = ["Reviewer", ...SUMMED_COLUMNS.map((column) => column.label), AGREEMENT_LABEL];
  const headerCells = labels.map((label) => createElement("th", { scope: "col" }, label));
  replaceChildren(parts.header, createElement("tr", {}, headerCells));
  const responseFilter = createStaleResponseFilter();
  let csv = "";

  const refreshReport = wrapWithErrorDisplay(parts.alert, async () => {
    const request = callRpc("get_reviewer_report", { language: props.value || null });
    const report = await responseFilter.keepLatest(request);
    if (!report) return;
    csv = report.csv;
    parts.report.hidden = report.rows.length === 0;
    replaceChildren(
      parts.rows,
      report.rows.map((row) => createRow(row.name, [row], row.agreement_rate)),
    );
    replaceChildren(parts.total, createRow("Total", report.rows, null));
  });
  parts.download.addEventListener("click", () => saveFile(`reviewers-${props.value || "all"}.csv`, csv));
  watch("value", refreshReport);
  observeVisibility(element, (isShown) => {
    if (isShown) refreshReport();
  });
}

/**
 * @param {string} name
 * @param {ReviewerProgress[]} rows The rows whose values are added up.
 * @param {number | null} agreementRate
 */
function createRow(name, rows, agreementRate) {
  const cells = SUMMED_COLUMNS.map(({ label, getValue, decimals = 0 }) => {
    const sum = rows.reduce((total, row) => total + getValue(row), 0);
    const options = { minimumFractionDigits: decimals, maximumFractionDigits: decimals };
    return createElement("td", { "data-label": label }, sum.toLocaleString(undefined, options));
  });
  const agreement = agreementRate === null ? "–" : formatPercent(agreementRate);
  return createElement(
    "tr",
    {},
    createElement("th", { scope: "row" }, createElement("bdi", {}, name)),
    cells,
    createElement("td", { "data-label": AGREEMENT_LABEL }, agreement),
  );
}
