// Saving generated content as a file.

import { createElement } from "../lib/dom.js";

const DOWNLOAD_URL_LIFETIME_MS = 60_000;

/**
 * @param {string} fileName
 * @param {BlobPart} content
 */
export function saveFile(fileName, content) {
  // Without a type, a browser may append the extension of the type that it detects.
  const url = URL.createObjectURL(new Blob([content], { type: "application/octet-stream" }));
  createElement("a", { href: url, download: fileName }).click();
  setTimeout(() => URL.revokeObjectURL(url), DOWNLOAD_URL_LIFETIME_MS);
}
