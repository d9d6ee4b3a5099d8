// The Library tab: the list of recordings, and a search of their names and text.

/** @import { MountContext } from "../lib/component.js" */
/** @import { CallRpc } from "../lib/rpc.js" */
/** @import { LibraryRpc, ProgressFilter, RecordingOrder, RecordingPage, SearchResults } from "../types.js" */
import { LIBRARY_PAGE_SIZE } from "../constants.js";
import { observeVisibility, wrapWithErrorDisplay } from "../lib/component.js";
import { queryParts, refreshOptions, replaceChildren, setOptions } from "../lib/dom.js";
import { formatCount } from "../lib/format.js";
import { createRpcClient, createStaleResponseFilter } from "../lib/rpc.js";
import { debounce } from "../lib/timers.js";
import { confirmAndDelete } from "./deletion.js";
import { createRecordingRow } from "./recording-row.js";
import { createSearchResult } from "./search-result.js";
import { RecordingSelection } from "./selection.js";

const SEARCH_DELAY_MS = 200;

/** @param {MountContext<{is_admin: boolean}>} context */
export function mount({ element, server, props }) {
  const view = new LibraryView(element, createRpcClient(server), () => props.value.is_admin);
  observeVisibility(element, (isShown) => {
    if (isShown) view.handleTabShown();
  });
  // Loaded ahead, so that opening a recording does not wait for its modules. Its own tab reports a failure.
  import("../recording/index.js").catch(() => {});
}

class LibraryView {
  #offset = 0;
  #responseFilter = createStaleResponseFilter();
  #parts;
  #callRpc;
  #selection;
  /** @type {import("./recording-row.js").RowContext} */
  #rowContext;

  /**
   * @param {HTMLElement} root
   * @param {CallRpc<LibraryRpc>} callRpc
   * @param {() => boolean} isAdmin
   */
  constructor(root, callRpc, isAdmin) {
    this.#callRpc = callRpc;
    this.#parts = queryParts(root, {
      search: HTMLInputElement,
      language: HTMLSelectElement,
      progress: HTMLSelectElement,
      order: HTMLSelectElement,
      languageSuggestions: HTMLDataListElement,
      alert: HTMLElement,
      summary: HTMLElement,
      textMatches: HTMLElement,
      searchResults: HTMLElement,
      table: HTMLElement,
      rows: HTMLElement,
      pagination: HTMLElement,
      pageRange: HTMLElement,
      previousPage: HTMLButtonElement,
      nextPage: HTMLButtonElement,
    });
    const { alert, summary, languageSuggestions } = this.#parts;
    /** @type {(recordingIds: number[], name?: string) => Promise<void>} */
    const deleteRecordings = async (recordingIds, name) => {
      if (!(await confirmAndDelete(root, callRpc, recordingIds, name))) return;
      this.#selection.deselectRecordings(recordingIds);
      await this.#reload();
    };
    const sharedContext = { callRpc, alert, isAdmin, deleteRecordings };
    this.#selection = new RecordingSelection(root, { ...sharedContext, getQuery: () => this.#getQuery() });
    this.#rowContext = { ...sharedContext, summary, languageSuggestions, selection: this.#selection };
    this.#bindControls();
  }

  handleTabShown() {
    const { alert, language, languageSuggestions } = this.#parts;
    const loadTab = wrapWithErrorDisplay(alert, async () => {
      const [languageNames] = await Promise.all([this.#callRpc("list_languages", {}), this.#reload()]);
      refreshOptions(language, [["", "All"], ...Object.entries(languageNames)], "");
      setOptions(languageSuggestions, Object.entries(languageNames));
    });
    loadTab();
  }

  #bindControls() {
    const { search, language, progress, order, previousPage, nextPage, alert } = this.#parts;
    const loadFirstPage = wrapWithErrorDisplay(alert, () => this.#reload(0));
    const applyFilter = () => {
      this.#selection.clearSelection(); // Delete must not reach recordings that the filter hides
      loadFirstPage();
    };
    search.addEventListener("input", debounce(applyFilter, SEARCH_DELAY_MS));
    language.addEventListener("change", applyFilter);
    progress.addEventListener("change", applyFilter);
    order.addEventListener("change", loadFirstPage);
    /** @param {number} offsetChange */
    const createPageHandler = (offsetChange) =>
      wrapWithErrorDisplay(alert, async () => {
        await this.#reload(Math.max(0, this.#offset + offsetChange));
        search.scrollIntoView({ block: "center" });
      });
    previousPage.addEventListener("click", createPageHandler(-LIBRARY_PAGE_SIZE));
    nextPage.addEventListener("click", createPageHandler(LIBRARY_PAGE_SIZE));
  }

  #getQuery() {
    const { search, language, progress, order } = this.#parts;
    return {
      text: search.value.trim(),
      language: language.value || null,
      progress: /** @type {ProgressFilter | ""} */ (progress.value) || null,
      order: /** @type {RecordingOrder} */ (order.value),
    };
  }

  async #reload(offset = this.#offset) {
    const query = this.#getQuery();
    const { text, language, progress } = query;
    const responses = await this.#responseFilter.keepLatest(
      Promise.all([
        this.#callRpc("list_recordings", { query, offset }),
        text ? this.#callRpc("search_segments", { text, language, progress }) : null,
      ]),
    );
    if (!responses) return;
    const [page, results] = responses;
    const { summary, textMatches, searchResults, alert } = this.#parts;
    this.#renderPage(page);
    textMatches.hidden = !results?.hits.length;
    replaceChildren(
      searchResults,
      results?.hits.map((hit) => createSearchResult(hit, alert)),
    );
    summary.textContent = formatSummary(page.total_count, results, Boolean(language || progress));
  }

  /** @param {RecordingPage} page */
  #renderPage({ recordings, offset, total_count }) {
    const { table, rows, pagination, pageRange, previousPage, nextPage } = this.#parts;
    const endOffset = offset + recordings.length;
    this.#offset = offset;
    table.hidden = total_count === 0;
    pagination.hidden = recordings.length === total_count;
    previousPage.disabled = offset === 0;
    nextPage.disabled = endOffset === total_count;
    pageRange.textContent = `${(offset + 1).toLocaleString()}–${endOffset.toLocaleString()} of ${total_count.toLocaleString()}`;
    this.#selection.startPage(total_count);
    replaceChildren(
      rows,
      recordings.map((recording) => createRecordingRow(recording, this.#rowContext)),
    );
  }
}

/**
 * @param {number} recordingCount
 * @param {SearchResults | null} results Null unless there is a search text.
 * @param {boolean} isFiltered
 */
function formatSummary(recordingCount, results, isFiltered) {
  const recordings = formatCount(recordingCount, "recording");
  if (results) {
    const segments = formatCount(results.hits.length, "segment");
    return `Found ${recordings} by name, and ${results.is_truncated ? `the newest ${segments}` : segments} by text.`;
  }
  if (recordingCount > 0) return `${recordings}.`;
  return isFiltered ? "No recording matches these filters." : "There are no recordings here yet.";
}
