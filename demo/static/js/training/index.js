// The Training tab: the reviewed data, the runs, and promotion.

/** @import { MountContext } from "../lib/component.js" */
/** @import { CallRpc } from "../lib/rpc.js" */
/** @import { RunStatus, TrainingLanguage, TrainingRpc } from "../types.js" */
/** @import { RunActions, RunItem } from "./run-view.js" */
import { AudioClip, AudioPlayer } from "../audio/player.js";
import { createMountSignal, isVisible, observeVisibility, wrapWithErrorDisplay } from "../lib/component.js";
import { confirmAction } from "../lib/dialogs.js";
import { KeyedList, queryParts, setOptions } from "../lib/dom.js";
import { getLanguageAttributes } from "../lib/format.js";
import { createPoller } from "../lib/polling.js";
import { loadPreference } from "../lib/preferences.js";
import { createRpcClient, ignoreRequestError } from "../lib/rpc.js";
import { formatLanguageName } from "../models/description.js";
import { BudgetDialog } from "./budget-dialog.js";
import {
  formatDataSufficiency,
  formatPromotion,
  formatPromotionProgress,
  formatRollback,
} from "./messages.js";
import { RunForm } from "./run-form.js";
import { RunView } from "./run-view.js";

const POLL_INTERVAL_MS = 1000;
const CANCEL_JOB_WARNING = "Stop this Job? Its training so far is lost, and its minutes are still billed.";
const PROMOTION_TIMEOUT_MS = 3_600_000; // a promotion may evaluate two models on the test split

/** @typedef {MountContext<{language?: string, run_name?: string}>} TrainingContext */

/** @param {TrainingContext} context */
export function mount(context) {
  const view = new TrainingView(context);
  context.watch("value", () => view.reload());
  observeVisibility(context.element, (isShown) => {
    if (isShown) view.reload();
    else view.pausePlayback();
  });
}

/** @param {RunStatus} run */
function mayRunChange({ state, remote_job }) {
  return state === "running" || (remote_job !== null && remote_job.stage !== "closed");
}

class TrainingView {
  /** @type {Record<string, TrainingLanguage>} */
  #languages = {};
  /** @type {string | null} The language whose default model is being promoted or rolled back. */
  #switchingLanguage = null;
  #player = new AudioPlayer();
  /** @type {CallRpc<TrainingRpc>} */
  #callRpc;
  #root;
  #props;
  #parts;
  #form;
  #budgetDialog;
  #runList;
  #startPolling;

  /** @param {TrainingContext} context */
  constructor({ element, server, props, upload }) {
    this.#root = element;
    this.#props = props;
    this.#callRpc = createRpcClient(server);
    this.#parts = queryParts(element, {
      emptyState: HTMLElement,
      setup: HTMLElement,
      language: HTMLSelectElement,
      defaultModel: HTMLElement,
      rollBack: HTMLButtonElement,
      reviewedDuration: HTMLElement,
      dataSufficiency: HTMLElement,
      startRun: HTMLButtonElement,
      startRemoteRun: HTMLButtonElement,
      alert: HTMLElement,
      status: HTMLElement,
      runs: HTMLElement,
    });
    const { alert, language, rollBack, startRun, startRemoteRun, runs } = this.#parts;
    const actions = this.#createRunActions();
    const handleRollBack = wrapWithErrorDisplay(alert, () => this.#rollBackPromotion());
    const handleStartRun = wrapWithErrorDisplay(alert, () => this.#startRun());
    const handleStartRemoteRun = wrapWithErrorDisplay(alert, () =>
      this.#startRemoteRun(this.#languageCode, this.#form.requireBaseModel()),
    );
    const handleLanguageChange = wrapWithErrorDisplay(alert, () => this.#renderLanguage());
    this.#form = new RunForm(element, upload);
    this.#budgetDialog = new BudgetDialog(element);
    this.#runList = new KeyedList(
      runs,
      (/** @type {RunItem} */ item) => item.run.name,
      () => new RunView(actions),
    );
    this.#startPolling = createPoller((isStale) => this.#poll(isStale), createMountSignal("training"));
    language.addEventListener("change", handleLanguageChange);
    rollBack.addEventListener("click", handleRollBack);
    startRun.addEventListener("click", handleStartRun);
    startRemoteRun.addEventListener("click", handleStartRemoteRun);
  }

  get #languageCode() {
    return this.#parts.language.value;
  }

  reload() {
    const loadOverview = wrapWithErrorDisplay(this.#parts.alert, () => this.#loadOverview());
    loadOverview();
    this.#loadDefaults();
  }

  pausePlayback() {
    this.#player.pause();
  }

  /** @returns {RunActions} */
  #createRunActions() {
    const { alert } = this.#parts;
    return {
      cancelRun: wrapWithErrorDisplay(alert, (run) => this.#cancelRun(run)),
      resumeRun: wrapWithErrorDisplay(alert, (run) => this.#sendRunCommand("resume_run", run)),
      discardRun: wrapWithErrorDisplay(alert, (run) => this.#discardRun(run)),
      continueRun: wrapWithErrorDisplay(alert, (run) => this.#continueRun(run)),
      promoteModel: wrapWithErrorDisplay(alert, (run) => this.#promoteModel(run)),
      playClip: wrapWithErrorDisplay(alert, (segmentKey) => this.#playClip(segmentKey)),
    };
  }

  async #loadOverview() {
    const { language, emptyState, setup } = this.#parts;
    this.#languages = await this.#callRpc("get_training_overview", {});
    const options = Object.keys(this.#languages).map((code) => [code, this.#getLanguageName(code)]);
    const isEmpty = options.length === 0;
    setOptions(language, options, language.value || loadPreference("language"));
    emptyState.hidden = !isEmpty;
    setup.hidden = isEmpty;
    await (isEmpty ? this.#startPolling() : this.#renderLanguage());
  }

  async #loadDefaults() {
    const defaults = await this.#callRpc("get_training_defaults", {}).catch(ignoreRequestError);
    if (defaults) this.#form.setDefaults(defaults);
  }

  async #renderLanguage() {
    const { reviewedDuration, dataSufficiency, defaultModel, rollBack } = this.#parts;
    const language = this.#languages[this.#languageCode];
    const durations = Object.entries(language.reviewed_seconds).map(
      ([split, seconds]) => `${(seconds / 60).toFixed(1)} min ${split}`,
    );
    reviewedDuration.textContent = `Reviewed: ${durations.join(", ")}.`;
    dataSufficiency.textContent = formatDataSufficiency(language.data_sufficiency);
    defaultModel.textContent = language.default_model ?? "none";
    rollBack.hidden = language.promotion_id === null;
    this.#props.value = { language: this.#languageCode }; // the input of the Export button
    this.#form.render(language);
    await this.#startPolling();
  }

  /** @param {() => boolean} isStale */
  async #poll(isStale) {
    const runs = await this.#callRpc("list_runs", {}).catch(ignoreRequestError);
    if (isStale()) return null;
    if (runs) this.#renderRuns(runs);
    if (this.#switchingLanguage) await this.#loadPromotionProgress(this.#switchingLanguage);
    const mayChange = this.#switchingLanguage !== null || !runs || runs.some(mayRunChange);
    return mayChange && isVisible(this.#root) ? POLL_INTERVAL_MS : null;
  }

  /** @param {RunStatus[]} runs */
  #renderRuns(runs) {
    const { startRun, startRemoteRun, rollBack } = this.#parts;
    const code = this.#languageCode;
    const isSwitchingModel = this.#switchingLanguage !== null;
    const canStart = !isSwitchingModel && Boolean(this.#languages[code]?.reviewed_seconds.train);
    const activeRuns = runs.filter((run) => run.state === "running");
    startRun.disabled = !canStart || activeRuns.some((run) => !run.remote_job);
    startRemoteRun.disabled = !canStart || activeRuns.some((run) => run.remote_job && run.language === code);
    rollBack.disabled = isSwitchingModel;
    this.#runList.render(
      runs.map((run) => ({
        run,
        languageName: this.#getLanguageName(run.language),
        defaultModel: this.#languages[run.language]?.default_model ?? null,
        isSwitchingModel,
        languageAttributes: getLanguageAttributes(run.language, this.#languages[run.language]),
      })),
    );
  }

  /** @param {string} code */
  #getLanguageName(code) {
    return formatLanguageName(code, this.#languages[code]?.name);
  }

  /** @param {string} language */
  async #loadPromotionProgress(language) {
    const progress = await this.#callRpc("get_promotion_progress", { language }).catch(ignoreRequestError);
    if (this.#switchingLanguage) this.#parts.status.textContent = formatPromotionProgress(progress);
  }

  async #startRun() {
    this.#parts.status.textContent = "";
    const params = await this.#form.prepareRunParams();
    await this.#callRpc("start_run", { language: this.#languageCode, ...params });
    await this.#startPolling();
  }

  /**
   * Ask for a budget, and start a Hugging Face Job if one is confirmed.
   * @param {string} language
   * @param {string} baseModel
   */
  async #startRemoteRun(language, baseModel) {
    this.#parts.status.textContent = "";
    const quote = await this.#callRpc("get_remote_quote", {});
    if (!isVisible(this.#root)) return; // a modal dialog in a hidden tab would block the page
    const budget = await this.#budgetDialog.confirmBudget(quote, baseModel, this.#getLanguageName(language));
    if (!budget) return;
    await this.#callRpc("start_remote_run", { language, base_model: baseModel, budget }).finally(
      this.#startPolling, // the run may exist even if its response was lost
    );
  }

  /**
   * Start a new fine-tune from the model of the finished `run`, on the same kind of hardware.
   * @param {RunStatus} run
   */
  async #continueRun({ name, language, remote_job }) {
    if (remote_job) {
      await this.#startRemoteRun(language, name);
      return;
    }
    this.#parts.status.textContent = "";
    await this.#callRpc("start_run", { language, base_model: name, max_minutes: this.#form.maxMinutes });
    await this.#startPolling();
  }

  /** @param {RunStatus} run */
  async #cancelRun(run) {
    const prompt = { message: CANCEL_JOB_WARNING, confirmLabel: "Stop the Job" };
    if (!run.remote_job || (await confirmAction(this.#root, prompt))) {
      await this.#sendRunCommand("cancel_run", run);
    }
  }

  /** @param {RunStatus} run */
  async #discardRun(run) {
    const message = `Discard ${run.name}, with its saved progress? This cannot be undone. Your corrections are kept.`;
    if (await confirmAction(this.#root, { message, confirmLabel: "Discard" })) {
      await this.#sendRunCommand("discard_run", run);
    }
  }

  /**
   * @param {"cancel_run" | "resume_run" | "discard_run"} method
   * @param {RunStatus} run
   */
  async #sendRunCommand(method, { name }) {
    await this.#callRpc(method, { name });
    await this.#startPolling();
  }

  /** @param {RunStatus} run */
  #promoteModel({ name, language }) {
    const request = this.#callRpc("promote_model", { name, language }, PROMOTION_TIMEOUT_MS);
    return this.#switchModel(language, request.then(formatPromotion));
  }

  async #rollBackPromotion() {
    const language = this.#languageCode;
    const { promotion_id } = this.#languages[language];
    if (promotion_id === null) return;
    const request = this.#callRpc("roll_back_promotion", { language, promotion_id }, PROMOTION_TIMEOUT_MS);
    await this.#switchModel(language, request.then(formatRollback));
  }

  /**
   * Show the progress of a request that changes the default model of `language`, and then its result.
   * @param {string} language
   * @param {Promise<string>} resultMessage
   */
  async #switchModel(language, resultMessage) {
    this.#switchingLanguage = language;
    this.#startPolling();
    let message = "";
    try {
      message = await resultMessage;
    } finally {
      this.#switchingLanguage = null;
      this.#parts.status.textContent = message;
      // Also after an error, whose cause may be that another admin has changed the default model.
      await this.#loadOverview().catch(() => this.#startPolling());
    }
  }

  /** @param {string} segmentKey */
  async #playClip(segmentKey) {
    const { recording_id, span } = await this.#callRpc("locate_clip", { segment_key: segmentKey });
    this.#player.play(await AudioClip.load(this.#callRpc, recording_id, span), ...span);
  }
}
