// The list of API keys, and the one display of a new key.

/** @import { CallRpc } from "../lib/rpc.js" */
/** @import { AccountsOverview, AccountsRpc, ApiKeySummary } from "../types.js" */
import { wrapWithErrorDisplay } from "../lib/component.js";
import { confirmAction } from "../lib/dialogs.js";
import { createButton, createElement, queryParts, renderIfChanged } from "../lib/dom.js";
import { formatDateTime, joinDetails } from "../lib/format.js";
import { getMessageElement, handleSubmissions } from "./forms.js";

/**
 * @param {HTMLElement} root
 * @param {CallRpc<AccountsRpc>} callRpc
 * @param {() => Promise<void>} refreshOverview
 */
export function createApiKeyList(root, callRpc, refreshOverview) {
  const parts = queryParts(root, {
    keysSection: HTMLElement,
    volatileNote: HTMLElement,
    keyForm: HTMLFormElement,
    newKeyPanel: HTMLElement,
    newKey: HTMLInputElement,
    copyKey: HTMLButtonElement,
    hideKey: HTMLButtonElement,
    keyList: HTMLElement,
  });
  const alert = getMessageElement(parts.keysSection, "alert");
  const status = getMessageElement(parts.keysSection, "status");

  /** @param {string} key An empty string hides the panel. */
  function showNewKey(key) {
    parts.newKey.value = key;
    parts.newKeyPanel.hidden = !key;
    status.textContent = "";
  }

  const copyKey = wrapWithErrorDisplay(alert, async () => {
    parts.newKey.select();
    // Browsers provide the clipboard only over HTTPS and on loopback.
    await navigator.clipboard?.writeText(parts.newKey.value);
    status.textContent = navigator.clipboard ? "Copied." : "The key is selected. Copy it with your keyboard.";
  });
  const revokeKey = wrapWithErrorDisplay(alert, async (/** @type {ApiKeySummary} */ key) => {
    const message = `Revoke the key "${key.label}"? Programs that use it stop working.`;
    if (!(await confirmAction(root, { message, confirmLabel: "Revoke" }))) return;
    await callRpc("revoke_api_key", { key_id: key.id });
    if (parts.newKey.value.endsWith(key.suffix)) showNewKey("");
    status.textContent = `Revoked the key "${key.label}".`;
    refreshOverview();
  });
  handleSubmissions(parts.keyForm, alert, async ({ label }) => {
    showNewKey(await callRpc("create_api_key", { label }));
    parts.copyKey.focus();
    refreshOverview();
  });
  parts.copyKey.addEventListener("click", copyKey);
  parts.hideKey.addEventListener("click", () => showNewKey(""));

  return {
    /** @param {AccountsOverview} overview */
    render({ api_keys, login, is_admin, are_keys_durable }) {
      parts.keysSection.hidden = login === null;
      parts.volatileNote.hidden = are_keys_durable;
      renderIfChanged(parts.keyList, [api_keys, is_admin], () =>
        api_keys.map((key) => createKeyItem(key, is_admin, () => revokeKey(key))),
      );
    },
  };
}

/**
 * @param {ApiKeySummary} key
 * @param {boolean} showOwner
 * @param {() => void} onRevoke
 */
function createKeyItem(key, showOwner, onRevoke) {
  const details = joinDetails([`…${key.suffix}`, `created ${formatDateTime(key.created_at)}`]);
  const description = createElement(
    "span",
    { class: "grow" },
    createElement("bdi", { class: "name" }, key.label),
    " ",
    showOwner && createElement("bdi", { class: "badge" }, key.owner),
    createElement("div", { class: "muted" }, details),
  );
  const revokeButton = createButton("Revoke", onRevoke, { "aria-label": `Revoke ${key.label}` });
  return createElement("li", { class: "row" }, description, revokeButton);
}
