// One training run in the list of the Training tab.

/** @import { Child } from "../lib/dom.js" */
/** @import { ChangedUtterance, RunStatus, StageResult } from "../types.js" */
import { createButton, createElement, renderIfChanged } from "../lib/dom.js";
import { formatDateTime, formatPercent } from "../lib/format.js";
import { formatJobDetails, formatRunStatus, formatSignedPoints } from "./messages.js";

/**
 * @typedef {object} RunItem
 * @property {RunStatus} run
 * @property {string} languageName
 * @property {string | null} defaultModel That of the run's language.
 * @property {boolean} isSwitchingModel True during a promotion or a rollback.
 * @property {{lang: string, dir: string}} languageAttributes
 */

/**
 * @typedef {object} RunActions
 * @property {(run: RunStatus) => void} cancelRun
 * @property {(run: RunStatus) => void} resumeRun
 * @property {(run: RunStatus) => void} discardRun
 * @property {(run: RunStatus) => void} continueRun
 * @property {(run: RunStatus) => void} promoteModel
 * @property {(segmentKey: string) => void} playClip
 */

/** @type {Record<StageResult["stage"], string>} */
const STAGE_LABELS = {
  base: "Base model",
  supervised: "Fine-tuning",
  language_model: "With a language model",
  self_training: "Self-training",
};

export class RunView {
  element = createElement("li");
  // These change on every poll, so they are updated in place and the buttons around them are kept.
  #status = createElement("p");
  #progressBar = createElement("progress", { "aria-label": "Training progress" });
  #curves = createElement("img", { class: "curves", alt: "Training loss and dev error rate" });
  #jobDetails = createElement("span");
  #jobLink = createElement("a", { target: "_blank", rel: "noopener" }, "Log on Hugging Face");
  #jobError = createElement("div", { class: "error-message", role: "alert" });
  #actions;

  /** @param {RunActions} actions */
  constructor(actions) {
    this.#actions = actions;
  }

  /** @param {RunItem} item */
  render(item) {
    const { run, defaultModel, isSwitchingModel, languageAttributes } = item;
    const { state, progress, result } = run;
    const messages = result?.warnings ?? progress?.messages ?? [];
    const stages = result?.stages ?? progress?.stages ?? [];
    renderIfChanged(this.element, [state, result, messages, stages, defaultModel, isSwitchingModel], () => [
      createHeading(item),
      run.remote_job && [
        createElement("div", { class: "row muted" }, this.#jobDetails, this.#jobLink),
        this.#jobError,
      ],
      createElement(
        "div",
        { class: "row" },
        state === "running" && this.#progressBar,
        this.#status,
        this.#createButtons(item),
        result?.is_still_improving && createButton("Continue", () => this.#actions.continueRun(run)),
      ),
      createElement(
        "ul",
        { class: "muted" },
        messages.map((message) => createElement("li", {}, message)),
      ),
      stages.length > 0 && createStageTable(stages),
      this.#curves,
      result && [
        this.#createExamples("Improvements", result.improvements, languageAttributes),
        this.#createExamples("Regressions", result.regressions, languageAttributes),
      ],
    ]);
    this.#renderProgress(run);
    this.#renderRemoteJob(run);
  }

  /** @param {RunStatus} run */
  #renderRemoteJob({ remote_job: job, state }) {
    if (!job) return;
    this.#jobDetails.textContent = formatJobDetails(job, state === "running");
    this.#jobLink.hidden = !job.url;
    if (job.url) this.#jobLink.href = job.url;
    const error = job.last_error ? `${job.last_error} Earmark keeps trying.` : "";
    renderIfChanged(this.#jobError, error, () => error);
  }

  /** @param {RunStatus} run */
  #renderProgress(run) {
    const { progress, result } = run;
    this.#status.textContent = formatRunStatus(run);
    if (result) this.#status.dataset.outcome = result.comparison.outcome;
    if (progress?.fraction_complete) this.#progressBar.value = progress.fraction_complete;
    else this.#progressBar.removeAttribute("value");
    const svg = result?.curves_svg ?? progress?.curves_svg;
    this.#curves.hidden = !svg;
    if (svg) this.#curves.src = `data:image/svg+xml,${encodeURIComponent(svg)}`;
  }

  /**
   * @param {RunItem} item
   * @returns {Child}
   */
  #createButtons({ run, defaultModel, isSwitchingModel }) {
    const { name, state, result, base_model } = run;
    if (state === "running") return createButton("Cancel", () => this.#actions.cancelRun(run));
    if (state === "cancelled" || state === "failed") {
      return [
        !run.remote_job && createButton("Resume", () => this.#actions.resumeRun(run)),
        createButton("Discard", () => this.#actions.discardRun(run)),
      ];
    }
    if (result?.comparison.outcome !== "better" || name === defaultModel) return null;
    const needsComparison = defaultModel !== null && defaultModel !== base_model;
    const note = `That is against its base model. It must also beat the default model, ${defaultModel}.`;
    return [
      createButton(
        needsComparison ? "Compare and promote" : "Promote",
        () => this.#actions.promoteModel(run),
        {
          class: "primary",
          disabled: isSwitchingModel,
        },
      ),
      needsComparison && createElement("span", { class: "muted" }, note),
    ];
  }

  /**
   * @param {string} title
   * @param {ChangedUtterance[]} utterances
   * @param {RunItem["languageAttributes"]} languageAttributes
   */
  #createExamples(title, utterances, languageAttributes) {
    if (utterances.length === 0) return null;
    /** @type {(label: string, text: string) => Child} */
    const createTextRow = (label, text) => [
      createElement("dt", { class: "muted" }, label),
      createElement("dd", languageAttributes, text),
    ];
    const items = utterances.map(({ id, reference, base_hypothesis, finetuned_hypothesis }) =>
      createElement(
        "li",
        { class: "example" },
        createButton("▶", () => this.#actions.playClip(id ?? ""), { "aria-label": "Listen" }),
        createElement(
          "dl",
          {},
          createTextRow("Reference", reference),
          createTextRow("Before", base_hypothesis),
          createTextRow("After", finetuned_hypothesis),
        ),
      ),
    );
    return createElement("details", {}, createElement("summary", {}, title), createElement("ul", {}, items));
  }
}

/** @param {RunItem} item */
function createHeading({ run, languageName, defaultModel }) {
  const { name, run_type, base_model, created_at } = run;
  const origin = run_type === "lm_adaptation" ? "n-gram language model for " : "fine-tuned from ";
  const details = [
    `${languageName} · ${origin}`,
    createElement("bdi", {}, base_model),
    ` · ${formatDateTime(created_at)}`,
  ];
  return createElement(
    "div",
    { class: "row" },
    createElement("bdi", { class: "name" }, name),
    createElement("span", { class: "muted" }, details),
    name === defaultModel && createElement("span", { class: "badge" }, "default"),
  );
}

/**
 * @param {number} rate
 * @param {number | undefined} previousRate That of the last earlier stage that was kept.
 */
function createRateCell(rate, previousRate) {
  const change =
    previousRate !== undefined &&
    createElement("span", { class: "muted" }, ` (${formatSignedPoints(rate - previousRate)})`);
  return createElement("td", {}, formatPercent(rate), change);
}

/** @param {StageResult[]} stages */
function createStageTable(stages) {
  const headings = ["Stage", "Dev WER", "Dev CER"].map((label) =>
    createElement("th", { scope: "col" }, label),
  );
  const rows = stages.map((result, index) => {
    const previous = stages.slice(0, index).findLast(({ is_accepted }) => is_accepted);
    return createElement(
      "tr",
      {},
      createElement("th", { scope: "row" }, STAGE_LABELS[result.stage], !result.is_accepted && " (not used)"),
      createRateCell(result.dev_wer, previous?.dev_wer),
      createRateCell(result.dev_cer, previous?.dev_cer),
    );
  });
  return createElement(
    "table",
    { class: "stages" },
    createElement("thead", {}, createElement("tr", {}, headings)),
    createElement("tbody", {}, rows),
  );
}
