// The editor's text field: a textarea on the Review tab, and an inline element on the recording page.

/**
 * @typedef {HTMLElement & Pick<HTMLTextAreaElement,
 *   "value" | "readOnly" | "selectionStart" | "selectionEnd" | "select" | "setSelectionRange">} TextField
 */

import { queryParts } from "../lib/dom.js";

/** @param {HTMLElement} root */
export function queryTextField(root) {
  return /** @type {TextField} */ (queryParts(root, { textarea: HTMLElement }).textarea);
}
