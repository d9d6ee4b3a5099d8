// The Models tab: the token, each language's default model, and a card for each model.

/** @import { MountContext } from "../lib/component.js" */
/** @import { CallRpc } from "../lib/rpc.js" */
/** @import { ModelDescription, ModelsOverview, ModelsRpc } from "../types.js" */
/** @import { CardActions } from "./model-card.js" */
import { createMountSignal, isVisible, observeVisibility, wrapWithErrorDisplay } from "../lib/component.js";
import { confirmAction } from "../lib/dialogs.js";
import { KeyedList, queryParts } from "../lib/dom.js";
import { createPoller } from "../lib/polling.js";
import { createRpcClient, ignoreRequestError } from "../lib/rpc.js";
import { LanguageDefaults } from "./language-defaults.js";
import { ModelCard } from "./model-card.js";

const DOWNLOAD_POLL_INTERVAL_MS = 500;
const IDLE_POLL_INTERVAL_MS = 5000; // a job or another admin can change the state
const TOKEN_STATUS_MESSAGES = {
  none: "No token is set. Gated models need one.",
  saved: "A token is saved.",
  environment: "The server has its own token. A token that you save here is used for models instead.",
};

/** @param {MountContext} context */
export function mount({ element, server }) {
  const signal = createMountSignal("models");
  const view = new ModelsView(element, createRpcClient(server), signal);
  observeVisibility(element, (isShown) => isShown && view.refreshHubStatuses(false));
  // Terms are accepted in another browser tab, so access may have changed on return.
  addEventListener("focus", () => view.handleWindowFocus(), { signal });
}

class ModelsView {
  /** @type {string | null} The owner of the token that was saved in this page. */
  #accountName = null;
  #hasOpenedExternalLink = false;
  #root;
  #parts;
  #callRpc;
  #defaults;
  #cards;
  #startPolling;

  /**
   * @param {HTMLElement} root
   * @param {CallRpc<ModelsRpc>} callRpc
   * @param {AbortSignal} signal
   */
  constructor(root, callRpc, signal) {
    this.#root = root;
    this.#callRpc = callRpc;
    this.#parts = queryParts(root, {
      tokenSection: HTMLElement,
      tokenStatus: HTMLElement,
      tokenForm: HTMLFormElement,
      tokenInput: HTMLInputElement,
      deleteToken: HTMLButtonElement,
      tokenAlert: HTMLElement,
      spaceNote: HTMLElement,
      readOnlyNote: HTMLElement,
      refresh: HTMLButtonElement,
      hubStatus: HTMLElement,
      models: HTMLElement,
    });
    const { tokenForm, deleteToken, tokenAlert, refresh, models } = this.#parts;
    this.#startPolling = createPoller((isStale) => this.#poll(isStale), signal);
    this.#defaults = new LanguageDefaults(root, callRpc, this.#startPolling);
    /** @type {CardActions} */
    const actions = {
      startDownload: ({ name }) => callRpc("start_model_download", { name }).then(this.#startPolling),
      cancelDownload: ({ name }) => callRpc("cancel_model_download", { name }).then(this.#startPolling),
      deleteModel: (model) => this.#deleteModel(model),
    };
    this.#cards = new KeyedList(
      models,
      (/** @type {Parameters<ModelCard["render"]>[0]} */ { model }) => model.name,
      () => new ModelCard(actions),
    );
    const saveToken = wrapWithErrorDisplay(tokenAlert, () => this.#saveToken());
    tokenForm.addEventListener("submit", (event) => {
      event.preventDefault();
      saveToken();
    });
    deleteToken.addEventListener(
      "click",
      wrapWithErrorDisplay(tokenAlert, () => this.#deleteToken()),
    );
    refresh.addEventListener("click", () => this.refreshHubStatuses(true));
    models.addEventListener("click", ({ target }) => {
      if (target instanceof HTMLAnchorElement) this.#hasOpenedExternalLink = true;
    });
  }

  /** @param {boolean} force Whether to also query the models whose status is recent. */
  async refreshHubStatuses(force) {
    this.#parts.hubStatus.textContent = "Checking with Hugging Face…";
    this.#startPolling();
    await this.#callRpc("refresh_hub_statuses", { force }).catch(ignoreRequestError);
    await this.#startPolling();
    this.#parts.hubStatus.textContent = "";
  }

  handleWindowFocus() {
    if (this.#hasOpenedExternalLink) this.refreshHubStatuses(true);
    this.#hasOpenedExternalLink = false;
  }

  /** @param {() => boolean} isStale */
  async #poll(isStale) {
    if (!isVisible(this.#root)) return null;
    const overview = await this.#callRpc("get_models_overview", {}).catch(ignoreRequestError);
    if (overview && !isStale()) this.#render(overview);
    return overview?.models.some((model) => model.download)
      ? DOWNLOAD_POLL_INTERVAL_MS
      : IDLE_POLL_INTERVAL_MS;
  }

  /** @param {ModelsOverview} overview */
  #render(overview) {
    const { tokenSection, tokenStatus, deleteToken, spaceNote, readOnlyNote, refresh } = this.#parts;
    const isSaved = overview.token_source === "saved";
    tokenSection.hidden = !overview.is_admin;
    refresh.hidden = !overview.is_admin;
    readOnlyNote.hidden = overview.is_admin;
    spaceNote.hidden = !overview.is_space;
    deleteToken.hidden = !isSaved;
    tokenStatus.textContent =
      isSaved && this.#accountName
        ? `A token of ${this.#accountName} is saved.`
        : TOKEN_STATUS_MESSAGES[overview.token_source];
    this.#defaults.render(overview);
    this.#cards.render(overview.models.map((model) => ({ model, overview })));
  }

  async #saveToken() {
    const { tokenInput } = this.#parts;
    this.#accountName = await this.#callRpc("save_hub_token", { token: tokenInput.value });
    tokenInput.value = "";
    await this.refreshHubStatuses(false);
  }

  async #deleteToken() {
    const message = "Remove the saved token? Gated models that are not downloaded will need a new one.";
    if (!(await confirmAction(this.#root, { message, confirmLabel: "Remove" }))) return;
    await this.#callRpc("delete_hub_token", {});
    await this.refreshHubStatuses(false);
  }

  /** @param {ModelDescription} model */
  async #deleteModel({ name, origin }) {
    const message =
      origin === "finetuned"
        ? `Delete ${name} and its training run? This cannot be undone. The drafts that it made stay.`
        : `Delete the downloaded files of ${name}? It is downloaded again when it is next used.`;
    if (!(await confirmAction(this.#root, { message, confirmLabel: "Delete" }))) return;
    await this.#callRpc("delete_model", { name });
    await this.#startPolling();
  }
}
