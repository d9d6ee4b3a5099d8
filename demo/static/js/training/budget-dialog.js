// The dialog in which an admin chooses a Job's GPU and time limit, and confirms its cost.

/** @import { GpuOption, JobBudget, RemoteQuote } from "../types.js" */
import { queryParts, refreshOptions } from "../lib/dom.js";
import { formatCost } from "./messages.js";

/** @param {GpuOption} option */
function formatGpuOption({ name, memory_gb, micro_usd_per_minute }) {
  return `${name}, ${memory_gb} GB: ${formatCost(60 * micro_usd_per_minute)} an hour`;
}

export class BudgetDialog {
  /** @type {RemoteQuote | null} */
  #quote = null;
  #parts;

  /** @param {HTMLElement} root */
  constructor(root) {
    this.#parts = queryParts(root, {
      budgetDialog: HTMLDialogElement,
      jobSummary: HTMLElement,
      gpu: HTMLSelectElement,
      jobTimeLimit: HTMLInputElement,
      jobCost: HTMLElement,
      closeBudget: HTMLButtonElement,
    });
    const { budgetDialog, closeBudget } = this.#parts;
    budgetDialog.addEventListener("input", () => this.#renderCost());
    closeBudget.addEventListener("click", () => budgetDialog.close());
  }

  /**
   * Return the budget that the admin confirms, or null if the dialog is dismissed.
   * @param {RemoteQuote} quote
   * @param {string} baseModel
   * @param {string} languageName
   * @returns {Promise<JobBudget | null>}
   */
  confirmBudget(quote, baseModel, languageName) {
    const { budgetDialog, jobSummary, gpu, jobTimeLimit } = this.#parts;
    const options = quote.gpu_options.map((option) => [option.flavor, formatGpuOption(option)]);
    this.#quote = quote;
    jobSummary.textContent = `Fine-tune ${baseModel} on ${languageName}.`;
    refreshOptions(gpu, options, quote.default_flavor);
    jobTimeLimit.min = String(quote.min_timeout_minutes);
    jobTimeLimit.max = String(quote.max_timeout_minutes);
    jobTimeLimit.value ||= String(quote.default_timeout_minutes);
    this.#renderCost();
    budgetDialog.returnValue = "";
    budgetDialog.showModal();
    return new Promise((resolve) => {
      const handleClose = () => resolve(budgetDialog.returnValue === "confirm" ? this.#readBudget() : null);
      budgetDialog.addEventListener("close", handleClose, { once: true });
    });
  }

  /** @returns {JobBudget | null} Null while the time limit is invalid. */
  #readBudget() {
    const { gpu, jobTimeLimit } = this.#parts;
    const option = this.#quote?.gpu_options.find(({ flavor }) => flavor === gpu.value);
    if (!this.#quote || !option || !jobTimeLimit.validity.valid) return null;
    return {
      account: this.#quote.account,
      flavor: option.flavor,
      timeout_minutes: jobTimeLimit.valueAsNumber,
      max_cost_micro_usd: option.micro_usd_per_minute * jobTimeLimit.valueAsNumber,
    };
  }

  #renderCost() {
    const { jobCost, jobTimeLimit } = this.#parts;
    const budget = this.#readBudget();
    jobCost.textContent = budget
      ? `Hugging Face bills ${budget.account} at most ${formatCost(budget.max_cost_micro_usd)}.`
      : `Enter a time limit of ${jobTimeLimit.min} to ${jobTimeLimit.max} whole minutes.`;
  }
}
