// One model's column on the Transcribe tab: its heading and its cells.

/** @import { Child } from "../lib/dom.js" */
/** @import { AlignedToken, ColumnDiff, DraftCell, ModelColumn, ModelDescription } from "../types.js" */
/** @import { DownloadTranscriptParams, ModelPreview, TranscriptionView } from "../types.js" */
import { TRANSCRIPT_FORMAT_NAMES, UNDETERMINED_LANGUAGE } from "../constants.js";
import { createButton, createElement, renderIfChanged, setOptions } from "../lib/dom.js";
import { formatPercent, joinDetails } from "../lib/format.js";
import { formatModelProgress } from "../lib/job-status.js";
import { openTab } from "../lib/navigation.js";
import {
  createModelHeading,
  formatLanguages,
  formatSize,
  linkModelUrl,
  MAX_LISTED_LANGUAGES,
} from "../models/description.js";

/** @typedef {DownloadTranscriptParams["format_name"]} FormatName */

/**
 * @typedef {object} ColumnActions
 * @property {(model: string, replacement: string) => void} replaceModel
 * @property {(model: string | null, formatName: FormatName) => void} downloadTranscript
 * @property {(model: string, language: string) => void} sendToReview
 */

/**
 * @param {HTMLElement} heading
 * @param {ModelDescription} description
 * @param {ModelPreview} preview
 */
export function renderPreviewHeading(heading, description, { language_names, has_token }) {
  const { error, url, published_accuracy, is_downloaded, size_bytes, is_gated, access } = description;
  const needsAccess = !is_downloaded && is_gated && (!has_token || access === "gated");
  const downloadSize = size_bytes === null ? "" : ` (${formatSize(size_bytes)})`;
  renderIfChanged(heading, [description, has_token], () => [
    createTitle(description, language_names),
    published_accuracy && createElement("p", { class: "muted" }, `Its authors report: ${published_accuracy}`),
    url &&
      createElement(
        "p",
        { class: "muted" },
        is_downloaded ? "Ready" : `Downloads on first use${downloadSize}`,
      ),
    needsAccess &&
      createAccessNotice("It needs a Hugging Face token whose owner has accepted its terms.", url),
    error && createErrorMessage(error, url),
  ]);
}

/**
 * @param {HTMLElement} heading
 * @param {ModelDescription} description
 * @param {ModelColumn} column
 * @param {TranscriptionView} transcription
 * @param {ColumnActions} actions
 */
export function renderResultHeading(heading, description, column, transcription, actions) {
  const { model, progress, diff, languages } = column;
  const { job, recording_id, suggested_model } = transcription.results;
  const createMessage = transcription.unauthorized_models.includes(model)
    ? createAccessNotice
    : createErrorMessage;
  const error = progress.error ?? description.error;
  const hasDrafts = column.cells.some(Boolean);
  // The progress line is updated separately, so that polling does not replace the buttons and the menu.
  const { download, ...properties } = description;
  const state = [job.id, recording_id, properties, languages, error, hasDrafts, suggested_model];
  renderIfChanged(heading, [state, diff?.error_rates, diff?.peer_model], () => [
    createTitle(description, transcription.language_names),
    model === suggested_model &&
      createElement("p", { class: "badge suggestion" }, "Suggested: the most confident model"),
    createElement("p", { class: "muted status-message" }),
    diff && createDiffSummary(diff),
    error && createMessage(error, description.url),
    error && recording_id !== null && createRetryButtons(model, description.alternative, actions),
    hasDrafts && [
      createReviewControls(column, transcription, actions),
      createElement(
        "div",
        { class: "row" },
        createElement("span", { class: "muted" }, "Draft"),
        createDownloadButtons(model, actions),
      ),
    ],
  ]);
  const status = joinDetails([
    job.state === "running" && formatModelProgress(progress),
    progress.speed ? `RTFx ${progress.speed.toFixed(1)}` : null,
    ...new Set(Object.values(progress.inference_configs).map((config) => config.compute_type)),
  ]);
  heading.querySelector(".status-message")?.replaceChildren(status);
}

/**
 * @param {HTMLElement} cell
 * @param {DraftCell | null} draft Null until the model has transcribed the segment.
 * @param {AlignedToken[] | undefined} tokens The draft aligned to the reference or to another model.
 */
export function renderDraftCell(cell, draft, tokens) {
  renderIfChanged(cell, [draft, tokens], () => {
    if (!draft) return null;
    const text = draft.text || createElement("span", { class: "muted" }, "(no text)");
    return [
      tokens ? tokens.map(createAlignedToken) : text,
      draft.has_repetition && createElement("span", { class: "badge" }, "repetition loop"),
    ];
  });
}

/**
 * @param {string | null} model Null for the corrections.
 * @param {ColumnActions} actions
 */
export function createDownloadButtons(model, actions) {
  return TRANSCRIPT_FORMAT_NAMES.map((formatName) =>
    createButton(formatName.toUpperCase(), () => actions.downloadTranscript(model, formatName), {
      class: "small",
      "aria-label": `Download ${model ?? "the corrections"} as ${formatName}`,
    }),
  );
}

/**
 * @param {ModelDescription} description
 * @param {Record<string, string>} languageNames
 */
function createTitle(description, languageNames) {
  const { name, title, languages, license, hub_license, is_gated } = description;
  const details = [
    title && !name.endsWith(title) && name,
    formatLanguages(languages, languageNames),
    hub_license ?? license,
    is_gated && "gated",
  ];
  return [createModelHeading(description), createElement("p", { class: "muted" }, joinDetails(details))];
}

/** @param {ColumnDiff} diff */
function createDiffSummary({ error_rates, peer_model }) {
  if (peer_model) return createElement("p", { class: "muted" }, `Marked where it differs from ${peer_model}`);
  const rates = Object.entries(error_rates).map(
    ([metric, rate]) => `${metric.toUpperCase()} ${formatPercent(rate)}`,
  );
  return createElement("p", { class: "error-rates" }, joinDetails(rates));
}

/**
 * @param {string} message
 * @param {string | null} modelUrl
 */
function createErrorMessage(message, modelUrl) {
  return createElement("p", { class: "error-message" }, linkModelUrl(message, modelUrl));
}

/**
 * Return `message` as the next setup step, not as a failure.
 * @param {string} message
 * @param {string | null} modelUrl
 */
function createAccessNotice(message, modelUrl) {
  return [
    createElement("p", { class: "access-notice" }, linkModelUrl(message, modelUrl)),
    createButton("Open the Models page", () => openTab("models")),
  ];
}

/**
 * @param {string} model
 * @param {string | null} alternative
 * @param {ColumnActions} actions
 */
function createRetryButtons(model, alternative, actions) {
  return createElement(
    "div",
    { class: "row" },
    createButton("Try again", () => actions.replaceModel(model, model)),
    alternative && createButton(`Run ${alternative} instead`, () => actions.replaceModel(model, alternative)),
  );
}

/**
 * @param {ModelColumn} column
 * @param {TranscriptionView} transcription
 * @param {ColumnActions} actions
 */
function createReviewControls({ model, languages }, { results, language_names }, actions) {
  const knownLanguage = results.language ?? (languages.length === 1 ? languages[0] : null);
  // Splits are assigned per language and never change, so an ambiguous language is asked for, not guessed.
  const select = createElement("select", { "aria-label": "The recording's language" });
  const namedCodes = Object.keys(language_names);
  const codes = Array.from(
    new Set(
      languages.length > MAX_LISTED_LANGUAGES ? [...namedCodes, ...languages] : [...languages, ...namedCodes],
    ),
  );
  setOptions(select, [
    [UNDETERMINED_LANGUAGE, "Language…"],
    ...codes.map((code) => [code, language_names[code] ?? code]),
  ]);
  const button = createButton(
    "Review this",
    () => actions.sendToReview(model, knownLanguage ?? select.value),
    {
      class: "primary",
      "aria-label": `Review this text of ${model}`,
    },
  );
  return createElement("div", { class: "row" }, knownLanguage === null && select, button);
}

/**
 * @param {AlignedToken} token Its text includes the whitespace that follows it.
 * @returns {Child}
 */
function createAlignedToken({ text, is_error, deleted_text }) {
  const word = text.trimEnd();
  return [
    text === "" && " ", // a deletion at the end of the row
    deleted_text && [createElement("del", { title: "Deletion" }, deleted_text), " "],
    is_error ? createElement("mark", {}, word) : word,
    text.slice(word.length),
  ];
}
