// One model's live text.

import { createElement } from "../lib/dom.js";

/** @typedef {"loading" | "catching_up" | "ready" | "behind" | "failed"} ModelState */

const SCROLL_TOLERANCE_PX = 24;
const NOTICES = {
  loading: "Loading the model. Keep speaking: the audio is being saved.",
  catching_up: "Transcribing what you said while the model was loading.",
  ready: "",
  behind: "This model cannot keep up on this machine. Its text is delayed, and no audio is lost.",
  failed: "This model failed.",
};

export class LiveColumn {
  #notice = createElement("p", { class: "live-notice", role: "status" });
  #finals = createElement("div", { role: "log" });
  #provisional = createElement("p", { class: "provisional", dir: "auto" });
  #text = createElement("div", { class: "live-text", tabindex: 0 }, this.#finals, this.#provisional);

  /**
   * @param {string} model
   * @param {string} language Empty if it is unknown.
   */
  constructor(model, language) {
    const heading = createElement("h3", {}, model);
    this.#text.lang = language;
    this.element = createElement("section", { class: "live-column" }, heading, this.#notice, this.#text);
  }

  /**
   * @param {ModelState} state
   * @param {string | null} message
   */
  showState(state, message) {
    this.#notice.textContent = message ?? NOTICES[state];
  }

  /**
   * Replace the provisional words with `text`, and follow the end unless the user has scrolled up.
   * @param {string} text
   * @param {boolean} isFinal
   */
  showText(text, isFinal) {
    const { scrollHeight, scrollTop, clientHeight } = this.#text;
    this.#provisional.textContent = isFinal ? "" : text;
    if (isFinal && text) this.#finals.append(createElement("p", { class: "final", dir: "auto" }, text));
    if (scrollHeight - scrollTop - clientHeight < SCROLL_TOLERANCE_PX) {
      this.#text.scrollTop = this.#text.scrollHeight;
    }
  }
}
