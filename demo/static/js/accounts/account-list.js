// The admin's list of accounts, with the forms that add one and reset a password.

/** @import { CallRpc } from "../lib/rpc.js" */
/** @import { AccountSummary, AccountsOverview, AccountsRpc } from "../types.js" */
import { wrapWithErrorDisplay } from "../lib/component.js";
import { confirmAction } from "../lib/dialogs.js";
import { createButton, createElement, queryParts, renderIfChanged } from "../lib/dom.js";
import { getMessageElement, handleSubmissions } from "./forms.js";

/**
 * @param {HTMLElement} root
 * @param {CallRpc<AccountsRpc>} callRpc
 * @param {() => Promise<void>} refreshOverview
 */
export function createAccountList(root, callRpc, refreshOverview) {
  const parts = queryParts(root, {
    peopleSection: HTMLElement,
    spaceNote: HTMLElement,
    loopbackNote: HTMLElement,
    accountList: HTMLElement,
    addForm: HTMLFormElement,
  });
  const alert = getMessageElement(parts.peopleSection, "alert");
  const status = getMessageElement(parts.peopleSection, "status");

  /**
   * @param {Promise<unknown>} request
   * @param {string} message Shown once `request` has succeeded.
   */
  async function applyChange(request, message) {
    status.textContent = "";
    await request;
    status.textContent = message;
    refreshOverview();
  }

  const openResetDialog = createResetDialog(root, (name, password) =>
    applyChange(callRpc("reset_password", { name, password }), `Reset the password of ${name}.`),
  );
  const toggleRole = wrapWithErrorDisplay(alert, (/** @type {AccountSummary} */ { name, is_admin }) =>
    applyChange(
      callRpc("set_account_role", { name, is_admin: !is_admin }),
      `${name} is now ${is_admin ? "a reviewer" : "an admin"}.`,
    ),
  );
  const removeAccount = wrapWithErrorDisplay(alert, async (/** @type {AccountSummary} */ { name }) => {
    const message = `Remove ${name}? Their logins and API keys end now. Their corrections are kept.`;
    if (!(await confirmAction(root, { message, confirmLabel: "Remove" }))) return;
    await applyChange(callRpc("remove_account", { name }), `Removed ${name}.`);
  });
  handleSubmissions(parts.addForm, alert, async ({ name, password, role }) => {
    await applyChange(
      callRpc("add_account", { name: name.trim(), password, is_admin: role === "admin" }),
      `Added ${name.trim()}. Give them the password that you typed, which they can then change.`,
    );
    parts.addForm.querySelector("input")?.focus();
  });

  /** @param {AccountSummary} account */
  function createActions(account) {
    const { name } = account;
    const role = account.is_admin ? "reviewer" : "admin";
    return [
      createButton("Reset password", () => openResetDialog(name), {
        "aria-label": `Reset password of ${name}`,
      }),
      createButton(`Make ${role}`, () => toggleRole(account), { "aria-label": `Make ${role}: ${name}` }),
      createButton("Remove", () => removeAccount(account), { "aria-label": `Remove ${name}` }),
    ];
  }

  return {
    /** @param {AccountsOverview} overview */
    render({ accounts, login, is_admin, is_space, is_loopback_only }) {
      parts.peopleSection.hidden = !is_admin || login === null;
      parts.spaceNote.hidden = !is_space;
      parts.loopbackNote.hidden = !is_loopback_only;
      parts.addForm.hidden = is_space;
      renderIfChanged(parts.accountList, [accounts, login], () =>
        accounts.map((account) => {
          const isOwn = account.name === login;
          return createAccountItem(account, isOwn, is_space || isOwn ? [] : createActions(account));
        }),
      );
    },
  };
}

/**
 * @param {AccountSummary} account
 * @param {boolean} isOwn
 * @param {HTMLElement[]} actions
 */
function createAccountItem(account, isOwn, actions) {
  const description = createElement(
    "span",
    { class: "grow" },
    createElement("bdi", { class: "name" }, account.name),
    " ",
    createElement("span", { class: "badge" }, account.is_admin ? "admin" : "reviewer"),
    isOwn && createElement("span", { class: "muted" }, " (you)"),
  );
  return createElement("li", { class: "row" }, description, createElement("span", { class: "row" }, actions));
}

/**
 * Return a function that asks for the new password of an account.
 * @param {HTMLElement} root
 * @param {(name: string, password: string) => Promise<void>} resetPassword
 */
function createResetDialog(root, resetPassword) {
  const parts = queryParts(root, {
    resetDialog: HTMLDialogElement,
    resetPrompt: HTMLElement,
    resetForm: HTMLFormElement,
    cancelReset: HTMLButtonElement,
  });
  const alert = getMessageElement(parts.resetDialog, "alert");
  let accountName = "";
  handleSubmissions(parts.resetForm, alert, async ({ password }) => {
    await resetPassword(accountName, password);
    parts.resetDialog.close();
  });
  parts.cancelReset.addEventListener("click", () => parts.resetDialog.close());
  return (/** @type {string} */ name) => {
    accountName = name;
    parts.resetPrompt.textContent = `This logs ${name} out everywhere and revokes their API keys.`;
    parts.resetForm.reset();
    alert.textContent = "";
    parts.resetDialog.showModal();
  };
}
