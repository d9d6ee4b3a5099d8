/** @type {Record<string, string>} By AlignmentIssue value. */
const MESSAGES = {
  mismatch: "The speech seems to differ from the transcript here. Listen and correct it.",
  missing_text: "The transcript omits this speech, so the text is a model's draft.",
  unspoken_text: "Part of this text was not found in the audio. Delete what is not spoken.",
  unverified: "The model could not check this text against the speech. Listen and correct it.",
  not_aligned:
    "This transcript has no times, because no model could align it. Import it again with a CTC model.",
};

/**
 * Return the sentence that tells a reviewer why forced alignment sent a segment to review, or "".
 * @param {string | null} issue
 */
export function describeAlignmentIssue(issue) {
  return issue ? MESSAGES[issue] : "";
}
