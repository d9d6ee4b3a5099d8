// Key bindings. They match the physical key (`event.code`), so they work under any keyboard layout.

/** @typedef {{code: string, label: string, description: string, hasModifier: boolean}} KeyBinding */

/**
 * @param {string} code
 * @param {string} label
 * @param {string} description
 * @returns {KeyBinding}
 */
function createBinding(code, label, description, { hasModifier = true } = {}) {
  return { code, label, description, hasModifier };
}

export const KEY_BINDINGS = {
  accept: createBinding("Enter", "Enter", "Save, and go on to the next", { hasModifier: false }),
  togglePlayback: createBinding("Escape", "Esc", "Pause or play", { hasModifier: false }),
  replay: createBinding("KeyR", "R", "Play again from the start"),
  rewind: createBinding("KeyB", "B", "Go back two seconds"),
  playFromCursor: createBinding("KeyW", "W", "Play from the word at the cursor"),
  decreaseSpeed: createBinding("Comma", ",", "Slower"),
  increaseSpeed: createBinding("Period", ".", "Faster"),
  clearText: createBinding("KeyX", "X", "Clear the text"),
  useNextDraft: createBinding("KeyM", "M", "Use another model's draft"),
  skipSegment: createBinding("KeyN", "N", "Skip"),
  openPrevious: createBinding("KeyP", "P", "Go back to the previous segment"),
  undo: createBinding("KeyZ", "Z", "Undo the last save, flag, split, merge, boundary move or speaker change"),
  flagNoSpeech: createBinding("Digit1", "1", "Flag: no speech"),
  flagOverlap: createBinding("Digit2", "2", "Flag: overlap"),
  flagOtherLanguage: createBinding("Digit3", "3", "Flag: other language"),
  flagUnsure: createBinding("Digit4", "4", "Flag: unsure"),
  splitSegment: createBinding("KeyS", "S", "Split at the cursor"),
  mergeNext: createBinding("KeyJ", "J", "Merge with the next segment"),
  mergePrevious: createBinding("KeyU", "U", "Merge with the previous segment"),
  setSpeaker: createBinding("KeyV", "V", "Set the speaker: then press 1 to 9"),
  sendBack: createBinding("KeyK", "K", "Second pass: send back"),
  showHistory: createBinding("KeyH", "H", "History"),
  showFindReplace: createBinding("KeyG", "G", "Find and replace"),
  showGlossary: createBinding("KeyA", "A", "Add the word, or the selection, to the glossary"),
  showKeyBindings: createBinding("Slash", "/", "These keys (or ? outside the text box)"),
};

/** @typedef {keyof typeof KEY_BINDINGS} Command */

export const COMMANDS = /** @type {Command[]} */ (Object.keys(KEY_BINDINGS));

/** @type {Command[]} No submission repeats: a held Enter would accept segments that nobody listened to. */
export const REPEATABLE_COMMANDS = ["rewind", "decreaseSpeed", "increaseSpeed"];

// On Apple keyboards Option types characters, as AltGr does elsewhere, so the modifier there is Control.
const IS_APPLE_PLATFORM = /Mac|iPhone|iPad/.test(navigator.platform);
const IME_KEY_CODE = 229;
const QUESTION_MARKS = ["?", "؟"];

/** @param {Command} command */
export function formatKeyBinding(command, isApplePlatform = IS_APPLE_PLATFORM) {
  const { label, hasModifier } = KEY_BINDINGS[command];
  if (!hasModifier) return label;
  return `${isApplePlatform ? "Ctrl" : "Alt"}+${label}`;
}

/**
 * Return the binding as a value of `aria-keyshortcuts`.
 * @param {Command} command
 */
export function formatAriaKeyBinding(command) {
  return formatKeyBinding(command).replace("Ctrl", "Control").replace("Esc", "Escape");
}

/**
 * Return whether an input method editor (IME) is handling `event`. Safari ends the composition before it
 * dispatches the Enter that confirms it, and marks that event only by its key code.
 * @param {KeyboardEvent} event
 */
export function isComposing(event) {
  return event.isComposing || event.keyCode === IME_KEY_CODE;
}

/**
 * Return the command that is bound to `event`, or null.
 * @param {KeyboardEvent} event
 * @param {"transcript" | "textField" | "other"} focus The kind of element that has the focus.
 * @returns {Command | null}
 */
export function findCommand(event, focus, isApplePlatform = IS_APPLE_PLATFORM) {
  const hasModifier = isApplePlatform ? event.ctrlKey : event.altKey;
  const hasOtherModifier = isApplePlatform ? event.altKey : event.ctrlKey;
  if (isComposing(event) || hasOtherModifier || event.metaKey || event.getModifierState("AltGraph")) {
    return null;
  }
  if (hasModifier) {
    const command = COMMANDS.find((name) => KEY_BINDINGS[name].code === event.code);
    return command && KEY_BINDINGS[command].hasModifier ? command : null;
  }
  if (event.key === "Enter") return focus === "transcript" ? "accept" : null;
  if (event.key === "Escape") return "togglePlayback";
  const isQuestionMark = QUESTION_MARKS.includes(event.key) || (event.code === "Slash" && event.shiftKey);
  return isQuestionMark && focus === "other" ? "showKeyBindings" : null;
}
