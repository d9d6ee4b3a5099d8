// The Accounts tab: the first admin, other people's accounts, one's own password, and API keys.

/** @import { MountContext } from "../lib/component.js" */
/** @import { CallRpc } from "../lib/rpc.js" */
/** @import { AccountsRpc } from "../types.js" */
import { observeVisibility, wrapWithErrorDisplay } from "../lib/component.js";
import { queryParts } from "../lib/dom.js";
import { createRpcClient } from "../lib/rpc.js";
import { createAccountList } from "./account-list.js";
import { createApiKeyList } from "./api-keys.js";
import { getMessageElement, handleSubmissions } from "./forms.js";
import { logIn } from "./login.js";

const REOPEN_QUERY = "?tab=accounts"; // demo/ui/layout.py selects this tab after the first admin's login

/** @param {MountContext} context */
export function mount({ element, server }) {
  /** @type {CallRpc<AccountsRpc>} */
  const callRpc = createRpcClient(server);
  const parts = queryParts(element, {
    loadAlert: HTMLElement,
    setupSection: HTMLElement,
    setupForm: HTMLFormElement,
    passwordSection: HTMLElement,
    passwordForm: HTMLFormElement,
  });
  const passwordStatus = getMessageElement(parts.passwordSection, "status");

  if (location.search === REOPEN_QUERY) history.replaceState(null, "", location.pathname);

  const refreshOverview = wrapWithErrorDisplay(parts.loadAlert, async () => {
    const overview = await callRpc("get_accounts_overview", {});
    parts.setupSection.hidden = overview.is_space || overview.login !== null;
    parts.passwordSection.hidden = overview.is_space || overview.login === null;
    for (const input of element.querySelectorAll('input[autocomplete="new-password"]')) {
      input.setAttribute("placeholder", `${overview.min_password_length} or more characters`);
    }
    accountList.render(overview);
    apiKeyList.render(overview);
  });
  const accountList = createAccountList(element, callRpc, refreshOverview);
  const apiKeyList = createApiKeyList(element, callRpc, refreshOverview);

  handleSubmissions(parts.setupForm, getMessageElement(parts.setupSection, "alert"), async (values) => {
    const name = values.name.trim();
    await callRpc("add_account", { name, password: values.password, is_admin: true });
    history.replaceState(null, "", REOPEN_QUERY);
    await logIn(name, values.password);
  });
  handleSubmissions(parts.passwordForm, getMessageElement(parts.passwordSection, "alert"), async (values) => {
    passwordStatus.textContent = "";
    await callRpc("change_password", { current_password: values.current, new_password: values.password });
    passwordStatus.textContent = "Your password is changed, and your other browsers are logged out.";
  });
  observeVisibility(element, (isShown) => {
    for (const status of element.querySelectorAll('[role="status"]')) status.textContent = "";
    if (isShown) refreshOverview();
  });
}
