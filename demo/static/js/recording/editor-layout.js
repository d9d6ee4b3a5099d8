// Adapts editor.html, which the Review tab shows as one panel, to the layout of the recording page.

import { queryParts } from "../lib/dom.js";
import { COMMANDS, formatKeyBinding, KEY_BINDINGS } from "../review/keybindings.js";
import { InlineTextField } from "./inline-text-field.js";

/**
 * Move the controls that also work with no open segment out of the segment panel, and replace the textarea.
 * Returns the inline text field.
 * @param {HTMLElement} root
 * @param {AbortSignal} signal
 */
export function arrangeEditorControls(root, signal) {
  const parts = queryParts(root, {
    textarea: HTMLElement,
    transport: HTMLElement,
    speed: HTMLElement,
    alert: HTMLElement,
    messages: HTMLElement,
  });
  const playButtons = root.querySelectorAll('[data-command="togglePlayback"], [data-command="rewind"]');
  parts.transport.prepend(...playButtons, parts.speed.parentElement ?? parts.speed);
  parts.messages.append(parts.alert);
  parts.messages.after(...root.querySelectorAll("dialog")); // the sidebar is hidden while models are compared
  for (const command of COMMANDS) {
    const title = `${KEY_BINDINGS[command].description} (${formatKeyBinding(command)})`;
    root.querySelector(`[data-command="${command}"]`)?.setAttribute("title", title);
  }
  // The Review tab has elements with the template's IDs.
  const describingElements = Array.from(root.querySelectorAll('[id^="review-"]'));
  for (const element of describingElements) element.id = `recording-${element.id}`;
  parts.textarea.setAttribute("aria-describedby", describingElements.map(({ id }) => id).join(" "));
  parts.textarea.ariaLabel = "Segment text";
  return InlineTextField.replaceTextarea(parts.textarea, signal);
}
