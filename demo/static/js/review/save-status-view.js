// Rendering the state of the outbox: the save status, and conflicts.

/** @import { Child } from "../lib/dom.js" */
/** @import { ConflictedRecord, Outbox } from "../sync/outbox.js" */
/** @import { ReviewSession } from "./session.js" */
import { getErrorMessage } from "../lib/component.js";
import { createButton, createElement, queryParts, renderIfChanged } from "../lib/dom.js";
import { formatCount, formatTimestamp, getLanguageAttributes } from "../lib/format.js";
import { ConnectionError } from "../lib/rpc.js";

/** @param {Outbox} outbox */
function getSaveStatus({ pendingRecords, conflictedRecords, lastError, savedCount }) {
  if (pendingRecords.length > 0 && lastError) {
    const saves = formatCount(pendingRecords.length, "save");
    return {
      state: "error",
      message: `${saves} kept in this browser. ${getErrorMessage(lastError)} Retrying.`,
    };
  }
  if (pendingRecords.length > 0) return { state: "sending", message: "Saving…" };
  if (conflictedRecords.length > 0) {
    return { state: "error", message: `${formatCount(conflictedRecords.length, "save")} rejected` };
  }
  return { state: "saved", message: savedCount > 0 ? "Saved" : "" };
}

export class SaveStatusView {
  #parts;
  #session;
  #onResolveConflict;

  /**
   * @param {HTMLElement} root
   * @param {ReviewSession} session
   * @param {(record: ConflictedRecord, resolution: "local" | "server") => void} onResolveConflict
   */
  constructor(root, session, onResolveConflict) {
    this.#session = session;
    this.#onResolveConflict = onResolveConflict;
    this.#parts = queryParts(root, { saveStatus: HTMLElement, conflicts: HTMLElement });
  }

  render() {
    this.#renderSaveStatus();
    const records = this.#session.outbox.conflictedRecords;
    // Conflicts from an earlier page are shown before the languages, and so the text directions, are known.
    const state = records.map(({ token, language }) => [token, this.#getLanguageAttributes(language)]);
    renderIfChanged(this.#parts.conflicts, state, () =>
      records.map((record) => this.#createConflictItem(record)),
    );
  }

  /** @param {string} code */
  #getLanguageAttributes(code) {
    return getLanguageAttributes(code, this.#session.getLanguage(code));
  }

  #renderSaveStatus() {
    const { outbox } = this.#session;
    const { state, message } = getSaveStatus(outbox);
    const mayNeedLogin = outbox.pendingRecords.length > 0 && outbox.lastError instanceof ConnectionError;
    this.#parts.saveStatus.dataset.state = state;
    renderIfChanged(this.#parts.saveStatus, message, () => [
      message,
      mayNeedLogin && [" ", createButton("Reload to log in", () => location.reload())],
    ]);
  }

  /** @param {ConflictedRecord} record */
  #createConflictItem(record) {
    const { why: message, theirs: serverRevision, isCheckRejected } = record.refusal;
    const keepLabel = isCheckRejected ? "Save as a correction" : "Keep mine";
    /** @type {(label: string, text: string) => Child} */
    const createTextRow = (label, text) => [
      createElement("dt", {}, label),
      createElement("dd", this.#getLanguageAttributes(record.language), text),
    ];
    const location = [createElement("bdi", {}, record.name), ` at ${formatTimestamp(record.start)}`];
    return createElement(
      "li",
      {},
      createElement("strong", {}, `Not saved. ${message} `),
      createElement("span", { class: "muted" }, location),
      createElement(
        "dl",
        {},
        createTextRow("Yours", record.text),
        serverRevision && createTextRow("Theirs", serverRevision.text),
      ),
      serverRevision && createButton(keepLabel, () => this.#onResolveConflict(record, "local")),
      createButton(serverRevision ? "Keep theirs" : "Discard mine", () =>
        this.#onResolveConflict(record, "server"),
      ),
    );
  }
}
