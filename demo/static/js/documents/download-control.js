// A Download button, and its dialog for the format and layout of transcripts.

/** @import { CallRpc } from "../lib/rpc.js" */
/** @import { DownloadDocumentsParams, Script } from "../types.js" */
import { DEFAULT_LINE_LENGTH, MAX_LINE_LENGTH, MIN_LINE_LENGTH, UZBEK_CODE } from "../constants.js";
import { wrapWithErrorDisplay } from "../lib/component.js";
import { createButton, createElement, setOptions } from "../lib/dom.js";
import { formatCount } from "../lib/format.js";
import { loadPreference, savePreference } from "../lib/preferences.js";
import { saveFile } from "./save-file.js";

const DOWNLOAD_TIMEOUT_MS = 600_000; // a selection can hold thousands of recordings

/** @typedef {DownloadDocumentsParams["format_name"]} FormatName */

/** @type {Record<FormatName, string>} */
const FORMAT_LABELS = {
  docx: "Word (.docx)",
  txt: "Plain text (.txt)",
  srt: "Subtitles (.srt)",
  vtt: "Web subtitles (.vtt)",
  eaf: "ELAN (.eaf)",
  textgrid: "Praat (.TextGrid)",
  json: "JSON (.json)",
};
/** @type {Record<Script, string>} */
const SCRIPT_LABELS = { original: "As written", latin: "Latin", cyrillic: "Cyrillic" };
const PARAGRAPH_FORMATS = ["docx", "txt"];
const SUBTITLE_FORMATS = ["srt", "vtt"];

/**
 * @typedef {object} DownloadControlOptions
 * @property {CallRpc<{download_documents: unknown}>} callRpc
 * @property {() => number[]} getRecordingIds One ID gives a document, and several give a zip.
 * @property {() => unknown} [beforeDownload] Awaited first, for example to send unsaved edits.
 */

/**
 * Create the control. The caller appends its `element` inside a component.
 * @param {DownloadControlOptions} options
 */
export function createDownloadControl(options) {
  return new DownloadControl(options);
}

class DownloadControl {
  #format = createElement("select");
  #script = createElement("select");
  #timestamps = createElement("input", { type: "checkbox" });
  #lineLength = createElement("input", {
    type: "number",
    min: MIN_LINE_LENGTH,
    max: MAX_LINE_LENGTH,
    required: true,
  });
  #alert = createElement("p", { class: "error-message", role: "alert" });
  #status = createElement("p", { class: "muted", role: "status" });
  #submitButton = createElement("button", { class: "primary" }, "Download");
  #hasUzbekText = false;
  #dialog;
  #options;

  /** @param {DownloadControlOptions} options */
  constructor(options) {
    this.#options = options;
    const closeButton = createButton("Close", () => this.#dialog.close());
    const form = createElement(
      "form",
      {},
      createElement("h3", {}, "Download"),
      createElement("label", {}, "Format", this.#format),
      createElement("label", {}, this.#timestamps, "Timestamps"),
      createElement("label", {}, "Characters per line", this.#lineLength),
      createElement("label", {}, "Uzbek alphabet", this.#script),
      this.#alert,
      this.#status,
      createElement("div", { class: "row" }, closeButton, this.#submitButton),
    );
    this.#dialog = createElement("dialog", { class: "download-dialog", "aria-label": "Download" }, form);
    const openButton = createButton("Download", () => this.open(), { "aria-haspopup": "dialog" });
    this.element = createElement("div", { class: "download-control" }, openButton, this.#dialog);

    const download = wrapWithErrorDisplay(this.#alert, () => this.#download());
    form.addEventListener("submit", (event) => {
      event.preventDefault();
      download();
    });
    this.#format.addEventListener("change", () => this.#showApplicableFields());
    // The key bindings of the surrounding page must not act on keys that are typed here.
    this.#dialog.addEventListener("keydown", (event) => event.stopPropagation());
  }

  /** @param {Iterable<string>} languageCodes The languages of the recordings. */
  setLanguages(languageCodes) {
    this.#hasUzbekText = new Set(languageCodes).has(UZBEK_CODE);
  }

  /** Open the dialog with the choices of the previous download. */
  open() {
    const choices = loadPreference("download");
    setOptions(this.#format, Object.entries(FORMAT_LABELS), choices?.format_name);
    setOptions(this.#script, Object.entries(SCRIPT_LABELS), choices?.script);
    this.#timestamps.checked = choices?.has_timestamps ?? false;
    this.#lineLength.valueAsNumber = choices?.line_length ?? DEFAULT_LINE_LENGTH;
    const recordingCount = this.#options.getRecordingIds().length;
    this.#status.textContent =
      recordingCount > 1 ? `${formatCount(recordingCount, "recording")} selected.` : "";
    this.#alert.textContent = "";
    this.#showApplicableFields();
    this.#dialog.showModal();
  }

  #showApplicableFields() {
    setFieldEnabled(this.#timestamps, PARAGRAPH_FORMATS.includes(this.#format.value));
    setFieldEnabled(this.#lineLength, SUBTITLE_FORMATS.includes(this.#format.value));
    setFieldEnabled(this.#script, this.#hasUzbekText);
  }

  #readChoices() {
    const lineLength = this.#lineLength.valueAsNumber;
    // The browser does not validate a disabled field.
    const isValidLength =
      Number.isInteger(lineLength) && lineLength >= MIN_LINE_LENGTH && lineLength <= MAX_LINE_LENGTH;
    return {
      format_name: /** @type {FormatName} */ (this.#format.value),
      has_timestamps: this.#timestamps.checked,
      line_length: isValidLength ? lineLength : DEFAULT_LINE_LENGTH,
      script: /** @type {Script} */ (this.#script.value),
    };
  }

  async #download() {
    const { callRpc, getRecordingIds, beforeDownload } = this.#options;
    const choices = this.#readChoices();
    savePreference("download", choices);
    const params = { ...choices, recording_ids: getRecordingIds() };
    this.#submitButton.disabled = true;
    this.#status.textContent = "Preparing the download…";
    try {
      await beforeDownload?.();
      const file = await callRpc("download_documents", params, DOWNLOAD_TIMEOUT_MS);
      saveFile(
        file.file_name,
        Uint8Array.from(atob(file.content_base64), (byte) => byte.charCodeAt(0)),
      );
      this.#reportEmptyDocuments(file.empty_names);
    } catch (error) {
      this.#status.textContent = "";
      if (!this.#dialog.open) this.#dialog.showModal(); // it was closed during the request
      throw error;
    } finally {
      this.#submitButton.disabled = false;
    }
  }

  /** @param {string[]} names */
  #reportEmptyDocuments(names) {
    if (names.length === 0) {
      this.#dialog.close();
      return;
    }
    const others = names.length > 1 ? ` and ${formatCount(names.length - 1, "other file")}` : "";
    this.#status.textContent = `Downloaded. There is no text yet in ${names[0]}${others}.`;
  }
}

/**
 * Show or hide `field` with its label. A hidden field is disabled, so that it cannot block the form.
 * @param {HTMLInputElement | HTMLSelectElement} field
 * @param {boolean} isEnabled
 */
function setFieldEnabled(field, isEnabled) {
  field.disabled = !isEnabled;
  field.closest("label")?.toggleAttribute("hidden", !isEnabled);
}
