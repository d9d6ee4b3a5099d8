// Modal dialogs.

/** @import { Child } from "./dom.js" */
import { createButton, createElement } from "./dom.js";

/**
 * Ask for confirmation, and return whether it was given. Escape declines, and so does the focused button.
 * @param {HTMLElement} parent An element of the component, whose styles the dialog inherits.
 * @param {{message: Child, confirmLabel: string}} options
 * @returns {Promise<boolean>}
 */
export function confirmAction(parent, { message, confirmLabel }) {
  const dialog = createElement(
    "dialog",
    { class: "confirmation", role: "alertdialog", "aria-label": confirmLabel },
    createElement("div", {}, message),
    createElement(
      "form",
      { method: "dialog", class: "row" },
      createElement("button", { autofocus: true }, "Cancel"),
      createElement("button", { value: "confirm", class: "primary" }, confirmLabel),
    ),
  );
  return showDialog(parent, dialog);
}

/**
 * Ask for one line of text, and return it, or null if the dialog was cancelled. Enter confirms.
 * @param {HTMLElement} parent An element of the component, whose styles the dialog inherits.
 * @param {{label: string, confirmLabel: string}} options
 * @returns {Promise<string | null>}
 */
export async function requestText(parent, { label, confirmLabel }) {
  const input = createElement("input", { type: "text", dir: "auto", autofocus: true });
  /** @type {HTMLDialogElement} */
  const dialog = createElement(
    "dialog",
    { class: "confirmation", "aria-label": confirmLabel },
    createElement(
      "form",
      { method: "dialog", class: "row" },
      createElement("label", {}, label, input),
      createButton("Cancel", () => dialog.close()),
      createElement("button", { value: "confirm", class: "primary" }, confirmLabel),
    ),
  );
  return (await showDialog(parent, dialog)) ? input.value : null;
}

/**
 * Show `dialog` until it closes, and return whether its "confirm" button closed it.
 * @param {HTMLElement} parent
 * @param {HTMLDialogElement} dialog
 * @returns {Promise<boolean>}
 */
function showDialog(parent, dialog) {
  parent.append(dialog);
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.addEventListener("close", () => {
      dialog.remove();
      resolve(dialog.returnValue === "confirm");
    });
  });
}
