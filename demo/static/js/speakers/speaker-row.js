// One speaker in the speaker panel: its name, its speaking time, and the speakers it can be merged into.

/** @import { SpeakerSummary } from "../types.js" */
import { MAX_SPEAKER_NAME_LENGTH } from "../constants.js";
import { createElement, renderIfChanged } from "../lib/dom.js";
import { formatTimestamp } from "../lib/format.js";

/** @typedef {{speaker: SpeakerSummary, otherSpeakers: SpeakerSummary[]}} SpeakerRowState */

export class SpeakerRow {
  /** @type {SpeakerSummary | null} */
  #speaker = null;
  #number = createElement("kbd");
  #nameInput = createElement("input", { dir: "auto", maxlength: MAX_SPEAKER_NAME_LENGTH });
  #duration = createElement("span", { class: "muted", title: "Speaking time" });
  #mergeSelect = createElement("select");
  /** @readonly */
  element = createElement("li", {}, this.#number, this.#nameInput, this.#duration, this.#mergeSelect);

  /** @param {(speaker: SpeakerSummary, name: string) => unknown} onRename */
  constructor(onRename) {
    for (const control of [this.#nameInput, this.#mergeSelect]) {
      control.addEventListener("change", () => {
        if (this.#speaker) onRename(this.#speaker, control.value);
        this.#mergeSelect.value = "";
      });
    }
  }

  /** @param {SpeakerRowState} state */
  render({ speaker, otherSpeakers }) {
    // The input is written only when the stored name changes, which preserves text that is being typed.
    if (speaker.name !== this.#speaker?.name) this.#nameInput.value = speaker.display_name;
    this.#speaker = speaker;
    this.#number.textContent = String(speaker.number);
    this.#nameInput.ariaLabel = `Name of ${speaker.display_name}`;
    this.#duration.textContent = formatTimestamp(speaker.sample_count);
    this.#mergeSelect.ariaLabel = `Merge ${speaker.display_name} into`;
    this.#mergeSelect.hidden = otherSpeakers.length === 0;
    const options = [["", "Merge into"], ...otherSpeakers.map((other) => [other.name, other.display_name])];
    renderIfChanged(this.#mergeSelect, options, () =>
      options.map(([value, label]) => createElement("option", { value }, label)),
    );
  }
}
