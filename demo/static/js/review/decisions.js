// The client's model of a decision. The editor shows its effect without waiting for the server.

/** @import { ReviewAction, SegmentStatus, SegmentView } from "../types.js" */

/** @typedef {Exclude<ReviewAction, "undo">} DecisionAction */
/** @typedef {{action: DecisionAction, text: string, note: string, editingSeconds: number}} Decision */

/** @param {string} text */
function normalizeWhitespace(text) {
  return text.trim().split(/\s+/).join(" ");
}

/** @param {string} name */
function normalizeReviewerName(name) {
  return normalizeWhitespace(name.normalize("NFKC").toLowerCase());
}

/** @param {SegmentView} segment */
export function hasCorrection({ status }) {
  return status === "corrected" || status === "approved";
}

/**
 * @param {SegmentView} segment
 * @param {string} reviewer
 */
export function isAuthor({ author }, reviewer) {
  return author !== null && normalizeReviewerName(author) === normalizeReviewerName(reviewer);
}

/**
 * @param {Decision} decision
 * @returns {SegmentStatus}
 */
function predictStatus({ action, text }) {
  if (action === "send_back") return "new";
  if (action !== "accept" && action !== "approve") return action;
  if (!text.trim()) return "no_speech";
  return action === "accept" ? "corrected" : "approved";
}

/**
 * Return the changes that the server will make to `segment` when it saves `decision`.
 * @param {SegmentView} segment
 * @param {Decision} decision
 * @param {string} reviewer
 * @returns {Partial<SegmentView>}
 */
export function predictChanges(segment, decision, reviewer) {
  const { action, text, note } = decision;
  const status = predictStatus(decision);
  const keepsStatus = status === "corrected" ? hasCorrection(segment) : status === segment.status;
  const isSameText = normalizeWhitespace(text) === normalizeWhitespace(segment.text);
  if (hasCorrection(segment) && keepsStatus && isSameText) return { text };
  const revision = { action, text, status, note, reviewer, created_at: Date.now() / 1000 };
  return {
    text,
    status,
    decision: { ...revision, is_inherited: false, is_undone: false },
    author: action === "approve" || action === "send_back" ? segment.author : reviewer,
    alignment_issue: null,
  };
}
