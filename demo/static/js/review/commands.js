// The command table, and its binding to buttons and keys.

/** @import { Editor } from "./editor.js" */
/** @import { Command } from "./keybindings.js" */
/** @import { ReviewSession } from "./session.js" */
import { wrapWithErrorDisplay } from "../lib/component.js";
import { createElement, queryParts, replaceChildren } from "../lib/dom.js";
import { FindReplaceDialog } from "./find-replace-dialog.js";
import { GlossaryDialog } from "./glossary-dialog.js";
import {
  COMMANDS,
  findCommand,
  formatAriaKeyBinding,
  formatKeyBinding,
  KEY_BINDINGS,
  REPEATABLE_COMMANDS,
} from "./keybindings.js";
import { SpeakerDialog } from "./speaker-dialog.js";
import { queryTextField } from "./text-field.js";

/** @typedef {() => unknown} CommandHandler */

/**
 * @param {HTMLElement} root
 * @param {ReviewSession} session
 * @param {Editor} editor
 * @returns {Record<Command, CommandHandler>}
 */
function createCommandHandlers(root, session, editor) {
  const { queue } = session;
  const { playback } = editor;
  const { keyBindingsDialog } = queryParts(root, { keyBindingsDialog: HTMLDialogElement });
  const findReplaceDialog = new FindReplaceDialog(root, session);
  const glossaryDialog = new GlossaryDialog(root, session);
  const speakerDialog = new SpeakerDialog(root, session, (number) => editor.setSpeaker(number));
  /** @type {(handler: CommandHandler) => CommandHandler} */
  const requireIdle = (handler) => () => (editor.isBusy ? undefined : handler());
  /** @type {(handler: CommandHandler) => CommandHandler} */
  const requireSegment = (handler) => requireIdle(() => (queue.current ? handler() : undefined));
  /** @type {(handler: (language: string) => unknown) => CommandHandler} */
  const requireLanguage = (handler) => () => (queue.filter ? handler(queue.filter.language) : undefined);
  return {
    accept: requireSegment(() => editor.acceptText()),
    togglePlayback: requireSegment(() => playback.togglePlayback()),
    replay: requireSegment(() => playback.replay()),
    rewind: requireSegment(() => playback.rewind()),
    playFromCursor: requireSegment(() => editor.playFromCursor()),
    decreaseSpeed: requireSegment(() => playback.changeSpeed(-1, queue.entries)),
    increaseSpeed: requireSegment(() => playback.changeSpeed(1, queue.entries)),
    clearText: requireSegment(() => editor.replaceText("")),
    useNextDraft: requireSegment(() => editor.useNextDraft()),
    skipSegment: requireSegment(() => queue.skip()),
    openPrevious: requireIdle(() => editor.openPreviousSegment()),
    undo: requireIdle(() => editor.undoLastAction()),
    flagNoSpeech: requireSegment(() => editor.submitDecision("no_speech")),
    flagOverlap: requireSegment(() => editor.submitDecision("overlap")),
    flagOtherLanguage: requireSegment(() => editor.submitDecision("other_language")),
    flagUnsure: requireSegment(() => editor.submitDecision("unsure")),
    splitSegment: requireSegment(() => editor.splitSegment()),
    mergeNext: requireSegment(() => editor.mergeSegments("next")),
    mergePrevious: requireSegment(() => editor.mergeSegments("previous")),
    setSpeaker: requireIdle(() => queue.current && speakerDialog.show(queue.current.segment.recording_id)),
    sendBack: requireSegment(() => editor.sendBack()),
    showHistory: requireSegment(() => editor.showHistory()),
    showFindReplace: requireLanguage((language) => findReplaceDialog.show(language)),
    showGlossary: requireLanguage((language) => glossaryDialog.show(language)),
    showKeyBindings: () => keyBindingsDialog.showModal(),
  };
}

/**
 * Bind each command's button, and list its key on the button and in the key bindings dialog.
 * @param {HTMLElement} root
 * @param {(command: Command) => void} runCommand
 */
function bindButtons(root, runCommand) {
  const { keyBindings } = queryParts(root, { keyBindings: HTMLElement });
  replaceChildren(
    keyBindings,
    COMMANDS.map((command) => [
      createElement("dt", {}, createElement("kbd", {}, formatKeyBinding(command))),
      createElement("dd", {}, KEY_BINDINGS[command].description),
    ]),
  );
  for (const command of COMMANDS) {
    const button = root.querySelector(`[data-command="${command}"]`);
    if (!button) throw new Error(`The template has no button with data-command="${command}".`);
    button.ariaKeyShortcuts = formatAriaKeyBinding(command);
    button.append(createElement("kbd", { "aria-hidden": "true" }, formatKeyBinding(command)));
    button.addEventListener("click", () => runCommand(command));
  }
  // A click on a button or a word must not move the text cursor, or close a phone's keyboard.
  root.addEventListener("mousedown", (event) => {
    const { target } = event;
    if (target instanceof Element && target.closest(":is(button, .word):not(dialog *)"))
      event.preventDefault();
  });
}

/**
 * @param {EventTarget | null} target
 * @param {HTMLElement} textarea
 */
function classifyFocus(target, textarea) {
  if (target === textarea) return "transcript";
  return target instanceof Element && target.matches("input, textarea") ? "textField" : "other";
}

/**
 * @param {HTMLElement} root
 * @param {ReviewSession} session
 * @param {Editor} editor
 * @param {AbortSignal} signal Removes the listener on the document.
 * @param {Partial<Record<Command, CommandHandler>>} [overrides] Handlers that replace the default ones.
 */
export function bindCommands(root, session, editor, signal, overrides = {}) {
  const { alert } = queryParts(root, { alert: HTMLElement });
  const textarea = queryTextField(root);
  const handlers = { ...createCommandHandlers(root, session, editor), ...overrides };
  const runCommand = wrapWithErrorDisplay(alert, (/** @type {Command} */ command) => handlers[command]());

  function recordActivity() {
    editor.recordActivity();
    session.queue.renewLeasesIfDue();
  }

  /** @param {KeyboardEvent} event */
  function handleKeyDown(event) {
    if (!session.queue.isVisible || root.querySelector("dialog[open]")) return;
    recordActivity();
    const command = findCommand(event, classifyFocus(event.target, textarea));
    if (!command) return;
    event.preventDefault();
    if (!event.repeat || REPEATABLE_COMMANDS.includes(command)) runCommand(command);
  }

  bindButtons(root, runCommand);
  root.addEventListener("pointerdown", recordActivity);
  document.addEventListener("keydown", handleKeyDown, { signal });
  // A phone's virtual keyboard reports Enter as a line break, not as a key event.
  textarea.addEventListener("beforeinput", (event) => {
    if (!["insertLineBreak", "insertParagraph"].includes(event.inputType) || event.isComposing) return;
    event.preventDefault();
    runCommand("accept");
  });
}
