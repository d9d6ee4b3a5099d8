// The controls above the editor: language, queue order, pass and reviewer name.

/** @import { ReviewTarget } from "../lib/navigation.js" */
/** @import { ReviewOverview } from "../types.js" */
/** @import { QueueFilter, SegmentQueue } from "./segment-queue.js" */
import { queryParts, setOptions } from "../lib/dom.js";
import { loadPreference, savePreference } from "../lib/preferences.js";
import { formatLanguageName } from "../models/description.js";
import { isComposing } from "./keybindings.js";

export class Toolbar {
  #root;
  #parts;

  /** @param {HTMLElement} root */
  constructor(root) {
    this.#root = root;
    this.#parts = queryParts(root, {
      language: HTMLSelectElement,
      order: HTMLSelectElement,
      pass: HTMLSelectElement,
      reviewerName: HTMLInputElement,
      markLowConfidence: HTMLInputElement,
      sentBack: HTMLButtonElement,
      textarea: HTMLTextAreaElement,
    });
    this.#parts.order.value = loadPreference("order") ?? "recording";
    this.#parts.pass.value = loadPreference("pass") ?? "first";
    this.#parts.reviewerName.value = loadPreference("reviewer") ?? "";
    this.#parts.markLowConfidence.checked = loadPreference("doubts") ?? true;
  }

  get enteredName() {
    return this.#parts.reviewerName.value;
  }

  /** @returns {QueueFilter | null} Null if no language is in review. */
  get filter() {
    const { language, order, pass } = this.#parts;
    if (!language.value) return null;
    return {
      language: language.value,
      order: order.value === "useful" ? "useful" : "recording",
      second_pass: pass.value === "second",
    };
  }

  /**
   * Save each change as a preference, and restart `queue` if the change affects it.
   * @param {SegmentQueue} queue
   */
  bindQueue(queue) {
    const { language, order, pass, reviewerName, markLowConfidence, sentBack, textarea } = this.#parts;
    for (const select of [language, order, pass]) {
      select.addEventListener("change", () => {
        this.#saveFilter();
        const recordingId = select === pass ? queue.recordingId : null;
        if (this.filter) queue.restart(this.filter, { recordingId });
      });
    }
    sentBack.addEventListener("click", () => {
      pass.value = "first"; // it begins with the work that was sent back
      this.#saveFilter();
      queue.restart(this.filter);
    });
    reviewerName.addEventListener("change", () => {
      savePreference("reviewer", reviewerName.value);
      // The name determines which segments are sent back to the reviewer, and which the reviewer may check.
      const { filter, recordingId } = queue;
      // In the first pass the other prefetched segments stay, so that review can continue offline.
      const entries = queue.entries.filter(
        ({ segment }, index) => index === 0 || segment.decision?.action !== "send_back",
      );
      if (filter) queue.restart(filter, { entries: filter.second_pass ? [] : entries, recordingId });
    });
    reviewerName.addEventListener("keydown", (event) => {
      if (event.key !== "Enter" || isComposing(event)) return;
      event.preventDefault();
      reviewerName.blur(); // dispatches `change` even if the textarea is hidden and cannot take the focus
      textarea.focus();
    });
    markLowConfidence.addEventListener("change", () => savePreference("doubts", markLowConfidence.checked));
  }

  /**
   * List the languages in review, those with the most unreviewed segments first, and select the target's.
   * @param {ReviewOverview} overview
   * @param {ReviewTarget | null} target
   */
  render({ reviewer, role, languages }, target) {
    const { language, order, pass, reviewerName } = this.#parts;
    if (reviewer) {
      reviewerName.value = reviewer;
      reviewerName.disabled = true;
    }
    for (const control of this.#root.querySelectorAll("[data-hide-from-visitors]")) {
      control.toggleAttribute("hidden", role === "visitor");
    }
    const options = Object.entries(languages)
      .toSorted(([, left], [, right]) => right.unreviewed_count - left.unreviewed_count)
      .map(([code, { name }]) => [code, formatLanguageName(code, name)]);
    setOptions(language, options, target?.language ?? (language.value || loadPreference("language")));
    if (target?.recordingId) {
      order.value = "recording";
      pass.value = "first";
    }
    this.#saveFilter();
  }

  #saveFilter() {
    const { language, order, pass } = this.#parts;
    savePreference("language", language.value);
    savePreference("order", order.value);
    savePreference("pass", pass.value);
  }
}
