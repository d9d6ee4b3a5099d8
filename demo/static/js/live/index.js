// Live transcription on the Transcribe tab. docs/live.md describes the WebSocket's messages.

/** @import { MountContext } from "../lib/component.js" */
/** @import { ModelState } from "./column.js" */
import { SAMPLE_RATE } from "../constants.js";
import { createMountSignal, wrapWithErrorDisplay } from "../lib/component.js";
import { queryParts, replaceChildren } from "../lib/dom.js";
import { LiveColumn } from "./column.js";
import { openMicrophone } from "./microphone.js";

/** @typedef {{models: string[], language: string | null, job_id?: string}} LiveValue */
/**
 * @typedef {{type: "started", models: string[]}
 *   | {type: "status", model: string, state: ModelState, message: string | null}
 *   | {type: "provisional" | "final", model: string, text: string}
 *   | {type: "error", message: string}
 *   | {type: "done", job_id: string | null}} ServerEvent
 */

const CONNECTION_LOST_MESSAGE =
  "The connection was lost. The audio that reached the server is kept: reload, and see Earlier results.";
const CONNECTION_REFUSED_MESSAGE = "The server cannot be reached, or your login has ended. Reload the page.";

/** @param {MountContext<LiveValue> & {trigger: (eventName: string) => void}} context */
export function mount({ element, props, trigger }) {
  const view = new LiveView(
    element,
    () => props.value,
    (jobId) => {
      props.value = { ...props.value, job_id: jobId };
      trigger("submit");
    },
  );
  createMountSignal("live").addEventListener("abort", () => view.stopRecording());
}

class LiveView {
  /** @type {WebSocket | null} */
  #socket = null;
  /** @type {(() => void) | null} */
  #releaseMicrophone = null;
  /** @type {(string | Int16Array<ArrayBuffer>)[]} */
  #pendingMessages = []; // until the socket opens
  /** @type {Map<string, LiveColumn>} */
  #columns = new Map();
  #sampleCount = 0;
  #language = "";
  #isDone = false;
  #parts;
  #onStored;

  /**
   * @param {HTMLElement} root
   * @param {() => LiveValue} getSelection
   * @param {(jobId: string) => void} onStored
   */
  constructor(root, getSelection, onStored) {
    this.#onStored = onStored;
    this.#parts = queryParts(root, {
      toggle: HTMLButtonElement,
      timer: HTMLElement,
      status: HTMLElement,
      alert: HTMLElement,
      columns: HTMLElement,
    });
    const toggleRecording = () =>
      this.#socket ? this.stopRecording() : this.#startRecording(getSelection());
    this.#parts.toggle.addEventListener("click", wrapWithErrorDisplay(this.#parts.alert, toggleRecording));
  }

  stopRecording() {
    if (!this.#releaseMicrophone) return;
    this.#sendMessage(JSON.stringify({ type: "stop" }));
    this.#endCapture();
    this.#parts.status.textContent = "Finishing the text and saving the recording…";
  }

  /** @param {LiveValue} selection */
  async #startRecording({ models, language }) {
    if (!models?.length) throw new Error("Choose at least one model.");
    this.#pendingMessages = [JSON.stringify({ type: "start", models, language: language || null })];
    this.#language = language ?? "";
    this.#sampleCount = 0;
    this.#isDone = false;
    this.#columns.clear();
    this.#releaseMicrophone = await openMicrophone(
      (chunk) => this.#sendChunk(chunk),
      () => this.stopRecording(),
    );
    const socket = new WebSocket(new URL("live", location.href).href.replace(/^http/, "ws"));
    socket.addEventListener("open", () => {
      for (const message of this.#pendingMessages.splice(0)) socket.send(message);
    });
    socket.addEventListener("message", ({ data }) => this.#handleEvent(JSON.parse(data)));
    socket.addEventListener("close", ({ reason }) => this.#handleClose(reason));
    this.#socket = socket;
    const { toggle, timer, status } = this.#parts;
    toggle.textContent = "Stop and save";
    timer.hidden = false;
    status.textContent = "Underlined words may still change.";
  }

  /** @param {Int16Array<ArrayBuffer>} chunk */
  #sendChunk(chunk) {
    this.#sendMessage(chunk);
    this.#sampleCount += chunk.length;
    const seconds = Math.floor(this.#sampleCount / SAMPLE_RATE);
    const text = `${Math.floor(seconds / 60)}:${String(seconds % 60).padStart(2, "0")}`;
    // Each assignment repaints, which takes CPU time from a model on the same machine.
    if (this.#parts.timer.textContent !== text) this.#parts.timer.textContent = text;
  }

  /** @param {string | Int16Array<ArrayBuffer>} message */
  #sendMessage(message) {
    if (this.#socket?.readyState === WebSocket.OPEN) this.#socket.send(message);
    else this.#pendingMessages.push(message);
  }

  #endCapture() {
    this.#releaseMicrophone?.();
    this.#releaseMicrophone = null;
    this.#parts.timer.hidden = true;
    this.#parts.toggle.textContent = "Saving…";
  }

  /** @param {ServerEvent} event */
  #handleEvent(event) {
    const { columns, alert, status } = this.#parts;
    if (event.type === "started") {
      this.#columns = new Map(event.models.map((model) => [model, new LiveColumn(model, this.#language)]));
      replaceChildren(
        columns,
        Array.from(this.#columns.values(), (column) => column.element),
      );
      columns.scrollIntoView({ block: "nearest" });
    } else if (event.type === "status") {
      this.#columns.get(event.model)?.showState(event.state, event.message);
    } else if (event.type === "error") {
      alert.textContent = event.message;
      this.#endCapture();
    } else if (event.type === "done") {
      this.#isDone = true;
      columns.replaceChildren();
      status.textContent = event.job_id ? "The recording is saved." : "No speech was found.";
      if (event.job_id) this.#onStored(event.job_id);
    } else {
      this.#columns.get(event.model)?.showText(event.text, event.type === "final");
    }
  }

  /** @param {string} reason */
  #handleClose(reason) {
    const { toggle, status, alert } = this.#parts;
    this.#endCapture();
    this.#socket = null;
    toggle.textContent = "Transcribe live";
    if (this.#isDone) return;
    status.textContent = "";
    const message = this.#columns.size > 0 ? CONNECTION_LOST_MESSAGE : CONNECTION_REFUSED_MESSAGE;
    alert.textContent ||= `${reason} ${message}`.trim();
  }
}
