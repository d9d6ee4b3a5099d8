// One recording in the Library's table.

/** @import { CallRpc } from "../lib/rpc.js" */
/** @import { LibraryRpc, RecordingSummary } from "../types.js" */
/** @import { RecordingSelection } from "./selection.js" */
import { wrapWithErrorDisplay } from "../lib/component.js";
import { createButton, createElement, replaceChildren } from "../lib/dom.js";
import { formatDateTime, formatTimestamp } from "../lib/format.js";
import { createRecordingLink, openInReview } from "../lib/navigation.js";

/**
 * @typedef {object} RowContext
 * @property {CallRpc<LibraryRpc>} callRpc
 * @property {HTMLElement} alert
 * @property {HTMLElement} summary
 * @property {HTMLDataListElement} languageSuggestions
 * @property {RecordingSelection} selection
 * @property {() => boolean} isAdmin
 * @property {(recordingIds: number[], name: string) => Promise<void>} deleteRecordings
 */

/**
 * @param {RecordingSummary} recording
 * @param {RowContext} context
 */
export function createRecordingRow(recording, context) {
  return new RecordingRow(recording, context).element;
}

class RecordingRow {
  element = createElement("tr");
  #nameCell = createElement("th", { scope: "row" });
  #recording;
  #context;

  /**
   * @param {RecordingSummary} recording Updated in place when the user edits it.
   * @param {RowContext} context
   */
  constructor(recording, context) {
    this.#recording = recording;
    this.#context = context;
    this.#render();
  }

  #render() {
    const recording = this.#recording;
    const checkbox = this.#context.selection.createCheckbox(recording);
    const [languageInput, speakerInput] = this.#createMetadataInputs();
    this.#renderName();
    replaceChildren(
      this.element,
      createElement("td", { class: "select" }, createElement("label", {}, checkbox)),
      this.#nameCell,
      createElement("td", {}, formatTimestamp(recording.sample_count)),
      createElement("td", {}, languageInput),
      createElement("td", { class: "speaker" }, speakerInput),
      createElement("td", { class: "review-progress" }, createReviewProgress(recording)),
      createElement("td", { class: "actions" }, this.#createActions(languageInput)),
    );
  }

  #renderName() {
    const { id, name, created_at, is_audio_missing } = this.#recording;
    replaceChildren(
      this.#nameCell,
      createRecordingLink({ recordingId: id }, {}, createElement("bdi", {}, name)),
      createElement("div", { class: "muted" }, formatDateTime(created_at)),
      is_audio_missing &&
        createElement(
          "p",
          { class: "error-message" },
          "Its audio is missing. Import the original file again.",
        ),
    );
  }

  /** @param {HTMLInputElement} languageInput */
  #createActions(languageInput) {
    const { id, name, segment_count, completed_count } = this.#recording;
    const { callRpc, alert, isAdmin, deleteRecordings } = this.#context;
    const reviewRecording = wrapWithErrorDisplay(alert, async () => {
      await callRpc("send_to_review", { recording_id: id, model: null, language: languageInput.value });
      openInReview({ language: languageInput.value, recordingId: id });
    });
    const deleteRecording = wrapWithErrorDisplay(alert, () => deleteRecordings([id], name));
    return [
      completed_count < segment_count &&
        createButton("Review", reviewRecording, { "aria-label": `Review ${name}` }),
      createButton("Rename", () => this.#startRenaming(), { "aria-label": `Rename ${name}` }),
      isAdmin() && createButton("Delete", deleteRecording, { "aria-label": `Delete ${name}` }),
    ];
  }

  #startRenaming() {
    const { id, name } = this.#recording;
    const { callRpc, alert } = this.#context;
    const input = createElement("input", {
      value: name,
      dir: "auto",
      "aria-label": "New name",
      required: true,
    });
    const finishRenaming = () => {
      this.#render();
      this.#nameCell.querySelector("a")?.focus();
    };
    const saveName = wrapWithErrorDisplay(alert, async () => {
      this.#recording.name = await callRpc("rename_recording", { recording_id: id, name: input.value });
      finishRenaming();
    });
    const saveButton = createElement("button", { class: "primary" }, "Save");
    const form = createElement(
      "form",
      { class: "row" },
      input,
      saveButton,
      createButton("Cancel", finishRenaming),
    );
    form.addEventListener("submit", (event) => {
      event.preventDefault();
      saveName();
    });
    form.addEventListener("keydown", (event) => {
      if (event.key === "Escape" && !event.isComposing) finishRenaming();
    });
    replaceChildren(this.#nameCell, form);
    input.focus();
    input.select();
  }

  #createMetadataInputs() {
    const recording = this.#recording;
    const { id, name, language, speaker } = recording;
    const { callRpc, alert, summary, languageSuggestions, selection } = this.#context;
    const languageInput = createElement("input", {
      value: language,
      "aria-label": `Language of ${name}`,
      dir: "auto",
      list: languageSuggestions.id,
      size: 5,
    });
    const speakerInput = createElement("input", {
      value: speaker,
      "aria-label": `Speaker of ${name}`,
      dir: "auto",
      placeholder: recording.speaker_names.join(", ") || "speaker",
      size: 16,
    });
    const saveMetadata = wrapWithErrorDisplay(alert, async (/** @type {Event} */ event) => {
      const metadata = { language: languageInput.value, speaker: speakerInput.value.trim() || null };
      recording.language = await callRpc("update_recording", { recording_id: id, ...metadata });
      recording.speaker = metadata.speaker;
      languageInput.value = recording.language;
      selection.updateRecording(recording);
      if (event.target === languageInput) await callRpc("draft_recording", { recording_id: id });
      summary.textContent = `Saved the language and speaker of ${name}.`;
    });
    languageInput.addEventListener("change", saveMetadata);
    speakerInput.addEventListener("change", saveMetadata);
    return [languageInput, speakerInput];
  }
}

/** @param {RecordingSummary} recording */
function createReviewProgress(recording) {
  const { segment_count, completed_count, unreviewed_count, flagged_count, sent_back_count } = recording;
  if (completed_count === 0 && unreviewed_count === 0) return "not in review";
  return [
    createElement("progress", { value: completed_count, max: segment_count, "aria-hidden": "true" }),
    ` ${completed_count} of ${segment_count}`,
    createElement(
      "div",
      {},
      flagged_count > 0 && createElement("span", { class: "badge" }, `${flagged_count} flagged`),
      sent_back_count > 0 && createElement("span", { class: "badge" }, `${sent_back_count} sent back`),
    ),
  ];
}
