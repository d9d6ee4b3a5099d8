// The form that starts a run.

/** @import { MountContext } from "../lib/component.js" */
/** @import { TrainingDefaults, TrainingLanguage } from "../types.js" */
import { queryParts, refreshOptions, setOptions } from "../lib/dom.js";
import { formatDurationNote, formatRecommendation } from "./messages.js";

const HUB_ID_OPTION = "<hub>"; // the value of the option that shows the Hub ID field

export class RunForm {
  /** @type {TrainingLanguage | null} */
  #language = null;
  /** @type {TrainingDefaults | null} */
  #defaults = null;
  #parts;
  #upload;

  /**
   * @param {HTMLElement} root
   * @param {MountContext["upload"]} upload
   */
  constructor(root, upload) {
    this.#upload = upload;
    this.#parts = queryParts(root, {
      recommendation: HTMLElement,
      baseModel: HTMLSelectElement,
      hubIdField: HTMLElement,
      hubId: HTMLInputElement,
      method: HTMLSelectElement,
      textFilesField: HTMLElement,
      textFiles: HTMLInputElement,
      timeLimitField: HTMLElement,
      timeLimit: HTMLInputElement,
      durationNote: HTMLElement,
      startRun: HTMLButtonElement,
      startRemoteRun: HTMLButtonElement,
    });
    const { baseModel, method } = this.#parts;
    baseModel.addEventListener("change", () => this.#renderFields());
    method.addEventListener("change", () => this.#renderOptions());
  }

  get #isLmAdaptation() {
    return this.#parts.method.value === "adapt";
  }

  /** Whether the selected method can run on this machine. A ZeroGPU Space cannot fine-tune. */
  get #canTrainLocally() {
    return this.#isLmAdaptation || this.#defaults?.hardware.device_type !== "remote";
  }

  /** The time limit in the form, or null for the default. */
  get maxMinutes() {
    const minutes = this.#parts.timeLimit.valueAsNumber;
    return minutes > 0 ? minutes : null;
  }

  /** @param {TrainingDefaults} defaults */
  setDefaults(defaults) {
    this.#defaults = defaults;
    this.#renderOptions();
  }

  /** @param {TrainingLanguage} language */
  render(language) {
    // A base model that was chosen for one language is not kept for another.
    if (language.name !== this.#language?.name) setOptions(this.#parts.baseModel, []);
    this.#language = language;
    this.#renderOptions();
  }

  /** Return the name of the selected base model, or throw if there is none. */
  requireBaseModel() {
    const { baseModel, hubId } = this.#parts;
    if (!baseModel.value && this.#isLmAdaptation) {
      throw new Error("A language model needs a CTC model, and none lists this language. Fine-tune instead.");
    }
    if (!baseModel.value) throw new Error("Choose a base model.");
    if (baseModel.value !== HUB_ID_OPTION) return baseModel.value;
    if (!hubId.value.trim()) throw new Error("Type the Hub ID of the base model, as owner/name.");
    return hubId.value.trim();
  }

  /** Upload any text files, and return the parameters of `start_run` other than the language. */
  async prepareRunParams() {
    const params = { base_model: this.requireBaseModel(), max_minutes: this.maxMinutes };
    if (!this.#isLmAdaptation) return params;
    const files = this.#parts.textFiles.files ?? [];
    const uploads = await Promise.all(Array.from(files, (file) => this.#upload(file)));
    return { ...params, text_paths: uploads.map(({ path }) => path) };
  }

  /** The recommended base model, if the language has no model and the method is fine-tuning. */
  #findRecommendedModel() {
    if (!this.#language || this.#language.has_supporting_model || this.#isLmAdaptation) return undefined;
    return this.#language.base_models.find(({ name }) => name === this.#defaults?.recommendation.model);
  }

  #renderOptions() {
    this.#renderBaseModels();
    this.#renderDefaults();
    this.#renderFields();
  }

  #renderDefaults() {
    const { recommendation, timeLimit, durationNote } = this.#parts;
    const defaults = this.#defaults;
    const model = this.#findRecommendedModel();
    recommendation.hidden = !model;
    if (model && defaults) recommendation.textContent = formatRecommendation(defaults, model.license);
    if (defaults) timeLimit.placeholder = String(defaults.time_limit_minutes ?? "none");
    durationNote.textContent = formatDurationNote(defaults);
  }

  #renderBaseModels() {
    if (!this.#language) return;
    const { base_models, default_model, language_models } = this.#language;
    const selectedModel = default_model ?? this.#findRecommendedModel()?.name;
    const names = base_models
      .filter((model) => model.supports_lm_adaptation || !this.#isLmAdaptation)
      .map((model) => model.name);
    const options = [...names.map((name) => [name, name]), [HUB_ID_OPTION, "Another model from the Hub…"]];
    // A model for another language can be chosen, but only a recommended one is ever the default.
    const hasDefault = options.some(([name]) => name === selectedModel || language_models.includes(name));
    if (!hasDefault) options.unshift(["", "Choose a model…"]);
    refreshOptions(this.#parts.baseModel, options, selectedModel);
  }

  /** Show the fields and buttons that apply to the selected model and method. */
  #renderFields() {
    const parts = this.#parts;
    const isLocalFinetune = this.#canTrainLocally && !this.#isLmAdaptation;
    parts.hubIdField.hidden = parts.baseModel.value !== HUB_ID_OPTION;
    parts.textFilesField.hidden = !this.#isLmAdaptation;
    parts.timeLimitField.hidden = !isLocalFinetune;
    parts.durationNote.hidden = !isLocalFinetune;
    parts.startRun.hidden = !this.#canTrainLocally;
    parts.startRemoteRun.hidden = this.#isLmAdaptation;
    parts.startRemoteRun.classList.toggle("primary", !this.#canTrainLocally);
  }
}
