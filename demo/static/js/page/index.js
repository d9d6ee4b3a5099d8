// Behavior that all tabs share: the connection banner, the double click guard, and clearing old errors.

/** @import { MountContext } from "../lib/component.js" */
/** @import { CallRpc } from "../lib/rpc.js" */
/** @import { PageRpc } from "../types.js" */
import { guardButtons } from "../lib/clicks.js";
import { clearErrors, createMountSignal } from "../lib/component.js";
import { queryParts } from "../lib/dom.js";
import { createPoller } from "../lib/polling.js";
import { ConnectionError, createRpcClient, requestEvents } from "../lib/rpc.js";
import { bindLanguageDropdowns } from "./language-dropdown.js";

const RETRY_INTERVAL_MS = 2000;
const PROBE_TIMEOUT_MS = 5000;
const PROBE_URL = "gradio_api/app_id"; // a small response that requires a login, if there are accounts
const HTTP_UNAUTHORIZED = 401;
const TAB_BUTTON_SELECTOR = '#tabs [role="tab"]';

/** @typedef {"connected" | "unreachable" | "logged_out"} ConnectionState */

/** @param {MountContext} context */
export function mount({ element, server }) {
  const signal = createMountSignal("page");
  guardButtons(signal);
  bindLanguageDropdowns(signal);
  observeMessageHeight(signal);
  monitorConnection(element, createRpcClient(server), signal);
  document.addEventListener("input", () => dismissErrors(), { capture: true, signal });
  document.addEventListener("click", clearErrorsOnTabSwitch, { capture: true, signal });
}

/**
 * Keep the CSS property `--message-height` equal to the height of the banner or the toasts.
 * @param {AbortSignal} signal
 */
function observeMessageHeight(signal) {
  const containers = Array.from(document.querySelectorAll("#page, .toast-wrap"));
  const observer = new ResizeObserver(() => {
    const heightPx = Math.max(...containers.map((container) => container.getBoundingClientRect().height));
    document.documentElement.style.setProperty("--message-height", `${heightPx}px`);
  });
  for (const container of containers) observer.observe(container);
  signal.addEventListener("abort", () => observer.disconnect());
}

/** @param {MouseEvent} event */
function clearErrorsOnTabSwitch({ target }) {
  if (target instanceof Element && target.closest(TAB_BUTTON_SELECTOR)) dismissErrors();
}

/**
 * Close Gradio's error toasts, and clear the errors that the tabs show.
 * @param {new () => Error} [errorClass] Of the tabs' errors, clears only those of this class.
 */
function dismissErrors(errorClass) {
  clearErrors(errorClass);
  for (const button of document.querySelectorAll(".toast-close.error")) {
    if (button instanceof HTMLElement) button.click();
  }
}

/**
 * After a failed request, show its cause in the banner until the server accepts requests again.
 * @param {HTMLElement} root
 * @param {CallRpc<PageRpc>} callRpc
 * @param {AbortSignal} signal
 */
function monitorConnection(root, callRpc, signal) {
  const parts = queryParts(root, { unreachable: HTMLElement, loggedOut: HTMLElement, logIn: HTMLElement });
  let initialRole = 0;
  let isChecking = true;

  /** @returns {Promise<ConnectionState>} */
  async function getConnectionState() {
    const options = {
      cache: /** @type {const} */ ("no-store"),
      signal: AbortSignal.timeout(PROBE_TIMEOUT_MS),
    };
    // Gradio's client hides the HTTP status of a failed RPC call.
    const response = await fetch(PROBE_URL, options).catch(() => null);
    if (response?.status === HTTP_UNAUTHORIZED) return "logged_out";
    if (!response?.ok) return "unreachable";
    let role;
    try {
      role = await callRpc("get_role", {}, PROBE_TIMEOUT_MS);
    } catch (error) {
      return error instanceof ConnectionError ? "unreachable" : "connected";
    }
    initialRole ||= role;
    return role < initialRole ? "logged_out" : "connected"; // on a Space, an expired login becomes a visitor
  }

  const checkConnection = createPoller(async () => {
    const state = await getConnectionState();
    const previousState = document.body.dataset.connection ?? state;
    if (state === "connected" && previousState !== state) dismissErrors(ConnectionError);
    document.body.dataset.connection = state;
    parts.unreachable.hidden = state !== "unreachable";
    parts.loggedOut.hidden = state !== "logged_out";
    isChecking = state !== "connected";
    return isChecking ? RETRY_INTERVAL_MS : null;
  }, signal);

  function handleRequestFailure() {
    if (isChecking) return;
    isChecking = true;
    checkConnection();
  }

  requestEvents.addEventListener("failure", handleRequestFailure, { signal });
  parts.logIn.addEventListener("click", () => location.reload());
  checkConnection();
}
