// The lifecycle of a component: a Gradio HTML block that a module's `mount` function controls.

import { runWithBusyButton } from "./clicks.js";

/**
 * What Gradio passes to `mount`.
 * @template [Value=unknown]
 * @typedef {object} MountContext
 * @property {HTMLElement} element
 * @property {import("./rpc.js").ServerFunctions} server
 * @property {{value: Value}} props
 * @property {(propertyName: "value", onChange: () => void) => void} watch
 * @property {(file: File) => Promise<{path: string}>} upload
 */

/** @type {Map<string, AbortController>} */
const mountControllers = new Map();

/**
 * Return a signal that aborts when `componentName` is mounted again. Gradio has no unmount callback, so
 * this is what removes the previous instance's timers and document listeners.
 * @param {string} componentName
 */
export function createMountSignal(componentName) {
  mountControllers.get(componentName)?.abort();
  const controller = new AbortController();
  mountControllers.set(componentName, controller);
  return controller.signal;
}

/** @param {HTMLElement} element */
export function isVisible(element) {
  return element.offsetWidth > 0;
}

/**
 * Call `onChange` whenever the tab that contains `element` is shown or hidden.
 * @param {HTMLElement} element
 * @param {(isShown: boolean) => void} onChange
 */
export function observeVisibility(element, onChange) {
  let wasVisible = false;
  const observer = new ResizeObserver(() => {
    if (isVisible(element) === wasVisible) return;
    wasVisible = !wasVisible;
    onChange(wasVisible);
  });
  observer.observe(element);
}

/** @param {unknown} error */
export function getErrorMessage(error) {
  return error instanceof Error ? error.message : String(error);
}

/** @type {Map<HTMLElement, unknown>} */
const displayedErrors = new Map();

/**
 * Remove the errors that `wrapWithErrorDisplay` is showing.
 * @param {new () => Error} [errorClass] Removes only errors of this class.
 */
export function clearErrors(errorClass) {
  for (const [alertElement, error] of displayedErrors) {
    if (errorClass && !(error instanceof errorClass)) continue;
    // The component may have put a message of its own there since.
    if (alertElement.textContent === getErrorMessage(error)) alertElement.textContent = "";
    displayedErrors.delete(alertElement);
  }
}

/**
 * Return an event handler that clears `alertElement`, runs `action`, and shows its error there until the
 * next action, edit or tab switch. The button that was clicked, if any, is busy until `action` settles.
 * @template {unknown[]} Arguments
 * @param {HTMLElement} alertElement
 * @param {(...args: Arguments) => unknown} action
 * @returns {(...args: Arguments) => Promise<void>}
 */
export function wrapWithErrorDisplay(alertElement, action) {
  return async (...args) => {
    alertElement.textContent = "";
    try {
      await runWithBusyButton(() => action(...args));
    } catch (error) {
      alertElement.textContent = getErrorMessage(error);
      displayedErrors.set(alertElement, error);
      alertElement.scrollIntoView({ block: "nearest" });
    }
  };
}
