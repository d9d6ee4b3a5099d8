// The wording of a model's properties, for the Models and Transcribe tabs.

/** @import { ModelDescription } from "../types.js" */
import { createElement } from "../lib/dom.js";

export const MAX_LISTED_LANGUAGES = 20; // Whisper has 99

const ENGLISH_LANGUAGE_NAMES = new Intl.DisplayNames(["en"], { type: "language" });

/**
 * @param {string} url
 * @param {string} text
 */
export function createExternalLink(url, text) {
  return createElement("a", { href: url, target: "_blank", rel: "noreferrer" }, text);
}

/** @param {ModelDescription} description */
export function createModelHeading({ name, title, url }) {
  return createElement("h3", {}, url ? createExternalLink(url, title ?? name) : (title ?? name));
}

/**
 * Return the name of a language: the server's if it has one, or else the browser's, or else `code`.
 * @param {string} code
 * @param {string | undefined} definedName The server repeats the code for a language with no definition.
 */
export function formatLanguageName(code, definedName) {
  if (definedName && definedName !== code) return definedName;
  return /^[a-z]{2,3}$/.test(code) ? (ENGLISH_LANGUAGE_NAMES.of(code) ?? code) : code;
}

/**
 * @param {string[]} codes
 * @param {Record<string, string>} definedNames
 */
export function formatLanguages(codes, definedNames) {
  if (codes.length > MAX_LISTED_LANGUAGES) return `${codes.length} languages`;
  return codes.map((code) => formatLanguageName(code, definedNames[code])).join(", ");
}

/** @param {number} sizeBytes */
export function formatSize(sizeBytes) {
  return sizeBytes >= 1e9 ? `${(sizeBytes / 1e9).toFixed(1)} GB` : `${Math.ceil(sizeBytes / 1e6)} MB`;
}

/**
 * Return `message` with each occurrence of `modelUrl` as a link.
 * @param {string} message
 * @param {string | null} modelUrl
 */
export function linkModelUrl(message, modelUrl) {
  if (!modelUrl) return message;
  return message
    .split(modelUrl)
    .map((text, index) => [index > 0 && createExternalLink(modelUrl, modelUrl), text]);
}
