// The login page. It is served at the app's own address, so a link to a recording survives the login.

import { queryParts } from "../lib/dom.js";
import { handleSubmissions } from "./forms.js";
import { logIn } from "./login.js";

const parts = queryParts(document, { form: HTMLFormElement, password: HTMLInputElement, alert: HTMLElement });

handleSubmissions(parts.form, parts.alert, async ({ username, password }) => {
  try {
    await logIn(username, password);
  } catch (error) {
    parts.password.value = "";
    parts.password.focus();
    throw error;
  }
});
