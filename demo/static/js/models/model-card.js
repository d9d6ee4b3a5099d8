// One model's card on the Models tab.

/** @import { Child } from "../lib/dom.js" */
/** @import { ModelDescription, ModelsOverview } from "../types.js" */
import { wrapWithErrorDisplay } from "../lib/component.js";
import { createButton, createElement, renderIfChanged } from "../lib/dom.js";
import { formatDownloadProgress } from "../lib/format.js";
import {
  createExternalLink,
  createModelHeading,
  formatLanguageName,
  formatLanguages,
  formatSize,
  linkModelUrl,
} from "./description.js";

/**
 * @typedef {object} CardActions
 * @property {(model: ModelDescription) => Promise<void>} startDownload
 * @property {(model: ModelDescription) => Promise<void>} cancelDownload
 * @property {(model: ModelDescription) => Promise<void>} deleteModel
 */

export class ModelCard {
  #details = createElement("div");
  #alert = createElement("p", { class: "error-message", role: "alert" });
  #progress = createElement("progress", { "aria-label": "Downloaded" });
  #status = createElement("span", { class: "muted" });
  #buttons = createElement("span", { class: "row" });
  element = createElement(
    "li",
    {},
    this.#details,
    this.#alert,
    createElement("div", { class: "row model-actions" }, this.#progress, this.#status, this.#buttons),
  );
  #actions;

  /** @param {CardActions} actions */
  constructor(actions) {
    this.#actions = actions;
  }

  /** @param {{model: ModelDescription, overview: ModelsOverview}} item */
  render({ model, overview }) {
    const { download, ...properties } = model;
    const error = model.error ?? model.download_error;
    this.element.dataset.model = model.name;
    renderIfChanged(this.#details, [properties, overview.defaults, overview.token_source], () => [
      createModelHeading(model),
      createPropertyList(model, overview),
      error && createElement("p", { class: "error-message" }, linkModelUrl(error, model.url)),
    ]);
    this.#progress.hidden = !download;
    if (download?.total_bytes) this.#progress.value = download.completed_bytes / download.total_bytes;
    else this.#progress.removeAttribute("value");
    this.#status.textContent = formatDownloadState(model);
    const buttonState = [overview.is_admin, model.is_downloaded, download?.is_cancellable];
    renderIfChanged(this.#buttons, buttonState, () => overview.is_admin && this.#createButton(model));
  }

  /** @param {ModelDescription} model */
  #createButton(model) {
    /**
     * @param {string} label
     * @param {keyof CardActions} actionName
     */
    const createActionButton = (label, actionName) =>
      createButton(
        label,
        wrapWithErrorDisplay(this.#alert, () => this.#actions[actionName](model)),
        { "aria-label": `${label} ${model.name}` },
      );
    if (model.download)
      return model.download.is_cancellable && createActionButton("Cancel", "cancelDownload");
    if (model.origin === "local") return null;
    if (model.is_downloaded || model.origin === "finetuned")
      return createActionButton("Delete", "deleteModel");
    return createActionButton("Download", "startDownload");
  }
}

/** @param {ModelDescription} model */
function formatDownloadState({ download, origin, is_downloaded }) {
  if (download?.total_bytes) return formatDownloadProgress(download.completed_bytes, download.total_bytes);
  if (download) return "Connecting";
  if (origin === "finetuned") return "Fine-tuned model";
  if (origin === "local") return is_downloaded ? "Local files" : "Its files are missing";
  return is_downloaded ? "Downloaded" : "Not downloaded";
}

/**
 * @param {ModelDescription} model
 * @param {ModelsOverview} overview
 */
function createPropertyList(model, { defaults, token_source }) {
  const definedNames = Object.fromEntries(defaults.map(({ code, name }) => [code, name]));
  const defaultLanguages = defaults.filter((language) => language.model === model.name);
  /** @type {[string, Child][]} */
  const properties = [
    ["Name", model.title && model.title !== model.name && model.name],
    [
      "Languages",
      model.is_base_only ? "Any, after fine-tuning" : formatLanguages(model.languages, definedNames),
    ],
    ["Default for", defaultLanguages.map(({ code, name }) => formatLanguageName(code, name)).join(", ")],
    ["Size", model.size_bytes !== null && formatSize(model.size_bytes)],
    ["Accuracy", model.published_accuracy],
    ["License", formatLicense(model)],
    ["Access", model.url && createAccessMessage(model, model.url, token_source !== "none")],
  ];
  return createElement(
    "dl",
    {},
    properties.map(
      ([label, value]) => value && [createElement("dt", {}, label), createElement("dd", {}, value)],
    ),
  );
}

/** @param {ModelDescription} model */
function formatLicense({ origin, license, hub_license }) {
  if (origin !== "hub") return license;
  if (!hub_license) return `${license} (not confirmed by the Hub)`;
  const isSame = hub_license.toLowerCase() === license.toLowerCase();
  return isSame
    ? `${license} (on the Hub today)`
    : `${hub_license} on the Hub today. Earmark's catalog: ${license}`;
}

/**
 * @param {ModelDescription} model
 * @param {string} url
 * @param {boolean} hasToken
 * @returns {Child}
 */
function createAccessMessage({ access, is_gated }, url, hasToken) {
  if (access === "granted") return "Gated, and the token has access";
  if (access === "missing") return "Not found on the Hub, or private";
  if (access === "unauthorized") return "Refused by the Hub";
  if (!is_gated) return access === "open" ? "Open" : "Open (not confirmed by the Hub)";
  return [
    "Gated: ",
    createExternalLink(url, "accept its terms"),
    hasToken ? " with the token's account" : ", and add a token",
  ];
}
