// The dialog that sets the open segment's speaker, by a digit key or a click.

/** @import { ReviewSession } from "./session.js" */
import { wrapWithErrorDisplay } from "../lib/component.js";
import { createButton, queryParts, replaceChildren } from "../lib/dom.js";
import { createStaleResponseFilter } from "../lib/rpc.js";

const DIGIT_CODE_PATTERN = /^(?:Digit|Numpad)([1-9])$/;

export class SpeakerDialog {
  #overviewFilter = createStaleResponseFilter();
  #parts;
  #session;
  #selectSpeaker;

  /**
   * @param {HTMLElement} root
   * @param {ReviewSession} session
   * @param {(speakerNumber: number) => Promise<void>} onSelect
   */
  constructor(root, session, onSelect) {
    this.#session = session;
    this.#parts = queryParts(root, {
      speakerDialog: HTMLDialogElement,
      speakerChoices: HTMLElement,
      alert: HTMLElement,
    });
    const { speakerDialog, alert } = this.#parts;
    this.#selectSpeaker = wrapWithErrorDisplay(alert, (/** @type {number} */ speakerNumber) => {
      speakerDialog.close();
      return onSelect(speakerNumber);
    });
    speakerDialog.addEventListener("keydown", (event) => {
      const match = DIGIT_CODE_PATTERN.exec(event.code);
      if (!match) return;
      event.preventDefault();
      event.stopPropagation(); // with Alt still held, the digit would also set a flag
      this.#selectSpeaker(Number(match[1]));
    });
  }

  /**
   * Open the dialog. The digit keys work before the list has loaded.
   * @param {number} recordingId
   */
  async show(recordingId) {
    const { speakerDialog, speakerChoices } = this.#parts;
    replaceChildren(speakerChoices);
    speakerDialog.showModal();
    const request = this.#session.callRpc("get_speaker_overview", { recording_id: recordingId });
    const overview = await this.#overviewFilter.keepLatest(request).catch((error) => {
      speakerDialog.close(); // it would cover the error
      throw error;
    });
    if (!overview) return;
    let unusedNumber = 1;
    while (overview.speakers.some(({ number }) => number === unusedNumber)) unusedNumber += 1;
    const choices = [...overview.speakers, { number: unusedNumber, display_name: "A new speaker" }];
    replaceChildren(
      speakerChoices,
      choices.map(({ number, display_name }) =>
        createButton(`${number}. ${display_name}`, () => this.#selectSpeaker(number)),
      ),
    );
  }
}
