// Makes a double click act once, on every button of the page. `data-repeatable` exempts a button.

const GUARDED_BUTTON_SELECTOR = 'button:not([data-repeatable], [role="tab"])';

/** @type {Event | null} */
let lastClick = null;

/** @param {Event} event */
function findGuardedButton({ target }) {
  return target instanceof Element ? target.closest(GUARDED_BUTTON_SELECTOR) : null;
}

/** @param {Event} event */
function discardEvent(event) {
  event.preventDefault();
  event.stopImmediatePropagation();
}

/**
 * Discard the second click of a double click, a held Enter key, and any click on a busy button.
 * @param {AbortSignal} signal Removes the listeners.
 */
export function guardButtons(signal) {
  let wasButtonClicked = false;

  /**
   * The second click can land on something else, such as a dialog that the first one opened.
   * @param {MouseEvent} event
   */
  function isRepeatedClick(event) {
    return event.detail > 1 && (wasButtonClicked || findGuardedButton(event) !== null);
  }

  /** @param {MouseEvent} event */
  function handleMouseDown(event) {
    if (isRepeatedClick(event)) event.preventDefault(); // it would move the focus
  }

  /** @param {MouseEvent} event */
  function handleClick(event) {
    const button = findGuardedButton(event);
    if (isRepeatedClick(event) || button?.ariaBusy === "true") {
      discardEvent(event);
      return;
    }
    if (event.detail === 1) wasButtonClicked = button !== null; // a key or a script gives 0
    if (button) lastClick = event;
  }

  /** @param {KeyboardEvent} event */
  function handleKeyDown(event) {
    if (event.repeat && event.key === "Enter" && findGuardedButton(event)) event.preventDefault();
  }

  window.addEventListener("mousedown", handleMouseDown, { capture: true, signal });
  window.addEventListener("click", handleClick, { capture: true, signal });
  window.addEventListener("keydown", handleKeyDown, { capture: true, signal });
}

/**
 * Run `action`. If a click is being handled, its button ignores further clicks until `action` settles.
 * @param {() => unknown} action
 */
export async function runWithBusyButton(action) {
  const button = lastClick && lastClick.eventPhase !== Event.NONE ? findGuardedButton(lastClick) : null;
  // Not `disabled`, which would take the keyboard focus away.
  button?.setAttribute("aria-busy", "true");
  try {
    await action();
  } finally {
    button?.removeAttribute("aria-busy");
  }
}
