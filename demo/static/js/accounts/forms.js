// Submitting the account forms, and showing their results.

import { wrapWithErrorDisplay } from "../lib/component.js";

/**
 * Run `action` with the values of `form` at each submission, one at a time, and clear the form afterward.
 * @param {HTMLFormElement} form
 * @param {HTMLElement} alertElement
 * @param {(values: Record<string, string>) => Promise<void>} action
 */
export function handleSubmissions(form, alertElement, action) {
  let isPending = false;
  const submitForm = wrapWithErrorDisplay(alertElement, async () => {
    const values = Object.fromEntries([...new FormData(form)].map(([name, value]) => [name, String(value)]));
    if ("repeated" in values && values.repeated !== values.password) {
      throw new Error("The two passwords differ.");
    }
    await action(values);
    form.reset();
  });
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    if (isPending) return;
    isPending = true;
    await submitForm();
    isPending = false;
  });
}

/**
 * Return the element of `section` that has the ARIA `role`.
 * @param {HTMLElement} section
 * @param {"alert" | "status"} role
 */
export function getMessageElement(section, role) {
  const element = section.querySelector(`[role="${role}"]`);
  if (!(element instanceof HTMLElement))
    throw new TypeError(`The section has no element with role "${role}".`);
  return element;
}
