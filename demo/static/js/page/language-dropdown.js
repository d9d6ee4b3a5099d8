// Makes Enter accept a typed language code. Gradio's dropdown would select the first option that contains
// the text, such as "From manifest" for "fr" or "es", and "Not sure" for "no".

const INPUT_SELECTOR = ".language-dropdown input";
const LANGUAGE_NAMES = new Intl.DisplayNames("en", { type: "language", fallback: "none" });

/**
 * Return whether `text` is a language code, and not the start of one of the option `labels`.
 * @param {string} text
 * @param {string[]} labels
 */
function isLanguageCode(text, labels) {
  const code = text.trim().toLowerCase();
  if (!/^[a-z]{2,3}$/.test(code)) return false;
  if (code.length === 2 && LANGUAGE_NAMES.of(code)) return true;
  return !labels.some((label) => label.toLowerCase().startsWith(code));
}

/** @param {AbortSignal} signal Removes the listener. */
export function bindLanguageDropdowns(signal) {
  let previousKey = "";

  /** @param {KeyboardEvent} event */
  function handleKeyDown(event) {
    const { target, key } = event;
    if (!(target instanceof HTMLInputElement && target.matches(INPUT_SELECTOR))) return;
    const hasHighlightedOption = ["ArrowDown", "ArrowUp"].includes(previousKey);
    previousKey = key;
    if (key !== "Enter" || hasHighlightedOption) return;
    const options = target.closest(".language-dropdown")?.querySelectorAll("[role=option]") ?? [];
    const labels = Array.from(options, (option) => option.ariaLabel ?? "");
    if (!isLanguageCode(target.value, labels)) return;
    event.stopImmediatePropagation();
    target.blur(); // Gradio commits the typed text as the value
  }

  window.addEventListener("keydown", handleKeyDown, { capture: true, signal });
}
