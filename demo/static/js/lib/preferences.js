// Per-browser preferences in localStorage.

/**
 * Browsers already hold these keys and values, so they must not be renamed.
 * @typedef {object} Preferences
 * @property {string} reviewer The name to review under when there are no accounts.
 * @property {string} language
 * @property {string} order
 * @property {string} pass
 * @property {boolean} doubts Whether low-confidence words are marked.
 * @property {number} speed The playback speed.
 * @property {string} replaced The batch ID of the last find and replace.
 * @property {boolean} reviewing Whether the Review tab was open last.
 * @property {string} job The ID of the job that the Transcribe tab shows.
 * @property {Omit<import("../types.js").DownloadDocumentsParams, "recording_ids">} download The fields of the download dialog.
 * @property {string[]} batch The IDs of the jobs of the files that were last uploaded together.
 * @property {string[]} holders Recently used client IDs, newest first.
 */

/**
 * @template {keyof Preferences} Name
 * @param {Name} name
 * @returns {Preferences[Name] | null}
 */
export function loadPreference(name) {
  return JSON.parse(localStorage.getItem(`earmark.${name}`) ?? "null");
}

/**
 * @template {keyof Preferences} Name
 * @param {Name} name
 * @param {Preferences[Name] | null} value
 */
export function savePreference(name, value) {
  localStorage.setItem(`earmark.${name}`, JSON.stringify(value));
}
