// The default model of each language, on the Models tab.

/** @import { CallRpc } from "../lib/rpc.js" */
/** @import { LanguageDefault, ModelDescription, ModelsOverview, ModelsRpc } from "../types.js" */
import { wrapWithErrorDisplay } from "../lib/component.js";
import { createElement, KeyedList, queryParts, refreshOptions, renderIfChanged } from "../lib/dom.js";
import { formatLanguageName } from "./description.js";

/** @typedef {{language: LanguageDefault, models: ModelDescription[], isEditable: boolean}} DefaultItem */

const CATALOG_DEFAULT_VALUE = "";

export class LanguageDefaults {
  #parts;
  #list;
  #setDefault;

  /**
   * @param {HTMLElement} root
   * @param {CallRpc<ModelsRpc>} callRpc
   * @param {() => unknown} reloadOverview
   */
  constructor(root, callRpc, reloadOverview) {
    this.#parts = queryParts(root, {
      defaultsSection: HTMLElement,
      defaults: HTMLElement,
      defaultsAlert: HTMLElement,
      languageForm: HTMLFormElement,
      languageInput: HTMLInputElement,
      languageModel: HTMLSelectElement,
    });
    const { defaults, defaultsAlert, languageForm, languageInput, languageModel } = this.#parts;
    // Arrow keys change a select at every step, so the requests are sent in order and the last one wins.
    let previousRequest = Promise.resolve();
    /** @type {(language: string, name: string) => Promise<void>} */
    this.#setDefault = async (language, name) => {
      const request = previousRequest.then(() =>
        callRpc("set_default_model", { language, name: name || null }),
      );
      const completion = request.then(reloadOverview, reloadOverview).then(() => {});
      previousRequest = completion;
      await completion;
      await request;
    };
    this.#list = new KeyedList(
      defaults,
      (/** @type {DefaultItem} */ { language }) => language.code,
      () => this.#createRow(),
    );
    const addLanguage = wrapWithErrorDisplay(defaultsAlert, async () => {
      await this.#setDefault(languageInput.value, languageModel.value);
      languageInput.value = "";
    });
    languageForm.addEventListener("submit", (event) => {
      event.preventDefault();
      addLanguage();
    });
  }

  /** @param {ModelsOverview} overview */
  render({ defaults, models: allModels, is_admin }) {
    const { defaultsSection, languageForm, languageModel } = this.#parts;
    const models = allModels.filter((model) => !model.is_base_only && !model.error);
    defaultsSection.hidden = defaults.length === 0;
    languageForm.hidden = !is_admin;
    if (document.activeElement !== languageModel) {
      refreshOptions(
        languageModel,
        models.map(({ name }) => [name, name]),
        "whisper-small",
      );
    }
    this.#list.render(defaults.map((language) => ({ language, models, isEditable: is_admin })));
  }

  #createRow() {
    const label = createElement("span");
    const select = createElement("select");
    const element = createElement("li", {}, label, select);
    let code = "";
    let storedValue = "";
    let pendingCount = 0;
    select.addEventListener("change", () =>
      wrapWithErrorDisplay(this.#parts.defaultsAlert, async () => {
        pendingCount += 1;
        try {
          await this.#setDefault(code, select.value);
        } finally {
          pendingCount -= 1;
          if (pendingCount === 0) select.value = storedValue; // reverts a rejected choice
        }
      })(),
    );
    /** @param {DefaultItem} item */
    const render = ({ language, models, isEditable }) => {
      code = language.code;
      storedValue = language.model ?? CATALOG_DEFAULT_VALUE;
      const name = formatLanguageName(code, language.name);
      label.textContent = `${name} (${code})`;
      select.ariaLabel = `Default model for ${name}`;
      select.disabled = !isEditable;
      if (pendingCount > 0) return;
      renderIfChanged(select, [language, models.map((model) => model.name)], () =>
        createOptions(language, models),
      );
      select.value = storedValue;
    };
    return { element, render };
  }
}

/**
 * @param {LanguageDefault} language
 * @param {ModelDescription[]} models
 */
function createOptions({ code, model: defaultModel, origin, catalog_model }, models) {
  /** @param {string} name */
  const createOption = (name) => {
    const suffix = name === defaultModel && origin === "promotion" ? " (promoted)" : "";
    return createElement("option", { value: name }, name + suffix);
  };
  const { listed = [], other = [] } = Object.groupBy(models, (model) =>
    model.languages.includes(code) ? "listed" : "other",
  );
  const isMissing = defaultModel !== null && !models.some(({ name }) => name === defaultModel);
  return [
    catalog_model === null && createElement("option", { value: CATALOG_DEFAULT_VALUE }, "None"),
    isMissing && createElement("option", { value: defaultModel }, `${defaultModel} (missing)`),
    listed.map(({ name }) => createOption(name)),
    createElement(
      "optgroup",
      { label: "Not listed for this language" },
      other.map(({ name }) => createOption(name)),
    ),
  ];
}
