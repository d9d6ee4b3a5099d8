// Messages for the codes and values of the Training tab.

/** @import { ComparisonResult, DataSufficiency, PromotionProgress, PromotionResult } from "../types.js" */
/** @import { RemoteJobStatus, RollbackResult, RunStatus, TrainingDefaults, TrainingProgress } from "../types.js" */
import { RECOMMENDED_TRAIN_SECONDS } from "../constants.js";
import {
  formatCount,
  formatDownloadProgress,
  formatModelName,
  formatPercent,
  joinDetails,
} from "../lib/format.js";

const REDRAFT_NOTICE = "Unreviewed segments are being drafted again.";
const OUTCOME_LABELS = { better: "Better.", worse: "Worse.", inconclusive: "Inconclusive." };
const MAX_SECONDS_SHOWN_AS_MINUTES = 2 * 3600;

/**
 * @param {DataSufficiency} sufficiency
 * @returns {string}
 */
export function formatDataSufficiency({ level, review_minutes }) {
  switch (level) {
    case "insufficient_test":
      return `There is too little test audio to evaluate a fine-tune. Review about ${formatCount(review_minutes ?? 0, "more minute")}.`;
    case "limited_train":
      return `That is enough for a significance test. A gain is more likely from ${RECOMMENDED_TRAIN_SECONDS / 60} minutes of training audio.`;
    case "detects_large_gain":
      return "That is enough to train on, and to detect a large gain. A small one needs more test audio.";
    case "detects_small_gain":
      return "That is enough to train on, and to detect a small gain.";
  }
}

/** @type {Record<TrainingDefaults["recommendation"]["reason"], string>} */
const RECOMMENDATION_REASONS = {
  smallest_encoder:
    "it is pretrained on 147 languages, and with 95M parameters it is the smallest multilingual encoder",
  largest_fitting_encoder:
    "it is pretrained on 128 languages, and with 300M parameters it is the largest multilingual encoder that fits",
  adapter_training:
    "it already has adapters for over 1,100 languages, and only a small adapter is trained, which needs few corrections",
};

/** @param {TrainingDefaults["hardware"]} hardware */
function formatHardware({ device_type, gpu_memory_gb }) {
  if (device_type === "cpu") return "this machine, which has no GPU";
  if (device_type === "remote") return "a machine with a GPU of 12 GB or more";
  return `this machine's ${Math.floor(gpu_memory_gb ?? 0)} GB GPU`;
}

/**
 * @param {TrainingDefaults} defaults
 * @param {string} license That of the recommended model.
 */
export function formatRecommendation({ hardware, recommendation: { model, reason } }, license) {
  const advice = `On ${formatHardware(hardware)}, start from ${model}: ${RECOMMENDATION_REASONS[reason]}.`;
  return `No model lists this language. ${advice} Its license is ${license}.`;
}

/** @param {TrainingDefaults | null} defaults Null until the hardware is known. */
export function formatDurationNote(defaults) {
  const rule = "Training continues until the dev error rate stops improving";
  if (!defaults) return `${rule}.`;
  if (defaults.time_limit_minutes === null) return `${rule}. On a GPU there is no time limit by default.`;
  return `${rule}, or until the time limit. Without a GPU, the default is ${defaults.time_limit_minutes} minutes.`;
}

/** @param {number} fraction */
export function formatSignedPoints(fraction) {
  return `${fraction >= 0 ? "+" : ""}${(100 * fraction).toFixed(1)}`;
}

/** @param {ComparisonResult} comparison */
function formatComparison(comparison) {
  const { metric, baseline_error_rate, candidate_error_rate, confidence_interval } = comparison;
  const sentences = [OUTCOME_LABELS[comparison.outcome]];
  if (baseline_error_rate === null || candidate_error_rate === null) {
    sentences.push("There are no test clips.");
  } else {
    const change = `from ${formatPercent(baseline_error_rate)} to ${formatPercent(candidate_error_rate)}`;
    sentences.push(`Test ${metric.toUpperCase()} went ${change}.`);
  }
  if (confidence_interval) {
    const [lower, upper] = confidence_interval.map(formatSignedPoints);
    sentences.push(`The 95% confidence interval of the change is ${lower} to ${upper} points.`);
    if (comparison.resampling_unit !== "speakers") {
      sentences.push("There are too few test speakers to generalize to other voices.");
    }
  }
  if (comparison.additional_review_minutes) {
    const minutes = formatCount(comparison.additional_review_minutes, "more minute");
    sentences.push(`For a conclusive result, review about ${minutes} of audio.`);
  }
  return sentences.join(" ");
}

/** @param {number} seconds */
function formatDuration(seconds) {
  if (seconds > MAX_SECONDS_SHOWN_AS_MINUTES) return `${(seconds / 3600).toFixed(1)} hours`;
  return `${Math.ceil(seconds / 60)} min`;
}

/** @type {Record<TrainingProgress["phase"], string>} */
const PHASE_LABELS = {
  starting: "Starting",
  loading_model: "Loading the model",
  checking_clips: "Checking the clips",
  reading_text: "Reading the text",
  evaluating_dev: "Evaluating on dev",
  training: "Training",
  tuning_language_model: "Tuning the language model",
  pseudo_labeling: "Pseudo-labeling the unreviewed audio",
  self_training: "Self-training",
  evaluating_test: "Evaluating on test",
};

/** @param {TrainingProgress} progress */
function formatTrainingProgress({ phase, completed, total, loss, max_remaining_seconds }) {
  const isOptimizing = phase === "training" || phase === "self_training";
  const details = [];
  if (completed > 0) {
    const count = total ? `${completed} of ${total}` : String(completed);
    details.push(isOptimizing ? `step ${count}` : count);
  }
  if (loss !== null) details.push(`loss ${loss.toFixed(2)}`);
  // Later phases keep the last estimate of the training phase, which no longer applies.
  if (isOptimizing && max_remaining_seconds !== null) {
    details.push(`at most ${formatDuration(max_remaining_seconds)} left`);
  }
  return details.length > 0 ? `${PHASE_LABELS[phase]}: ${details.join(", ")}` : PHASE_LABELS[phase];
}

/** @param {number} microUsd */
export function formatCost(microUsd) {
  return `$${(microUsd / 1e6).toFixed(2)}`;
}

/** @type {Record<RemoteJobStatus["stage"], string>} */
const JOB_STAGE_LABELS = {
  exporting: "Exporting the corrections",
  uploading: "Uploading to a private bucket",
  scheduling: "Waiting for a GPU",
  running: "Installing the libraries",
  downloading: "Downloading the model",
  closed: "Done",
};

/**
 * Describe a run's Job: its budget, and after the run has ended, whether its upload has been deleted.
 * @param {RemoteJobStatus} job
 * @param {boolean} isRunning
 */
export function formatJobDetails({ stage, flavor, timeout_minutes, max_cost_micro_usd }, isRunning) {
  return joinDetails([
    `${flavor}, at most ${timeout_minutes} min and ${formatCost(max_cost_micro_usd)}`,
    !isRunning && (stage === "closed" ? "The upload is deleted." : "Ending the Job and deleting the upload…"),
  ]);
}

/**
 * @param {RunStatus} run
 * @returns {string}
 */
export function formatRunStatus({ state, progress, result, error, remote_job }) {
  switch (state) {
    case "running":
      if (remote_job && !(remote_job.stage === "running" && progress))
        return JOB_STAGE_LABELS[remote_job.stage];
      return progress ? formatTrainingProgress(progress) : PHASE_LABELS.starting;
    case "done":
      return result ? formatComparison(result.comparison) : "Done.";
    case "cancelled":
      return "Cancelled.";
    case "failed":
      return `The run stopped. ${error ?? ""}`.trim();
    case "damaged":
      return error ?? "The model directory cannot be read.";
  }
}

/** @param {PromotionProgress | null} progress */
export function formatPromotionProgress(progress) {
  if (!progress) return "Working…";
  const { stage, model, completed, total } = progress;
  if (stage === "downloading") return `Downloading ${model}: ${formatDownloadProgress(completed, total)}`;
  return `Evaluating ${formatModelName(model)}: ${completed} of ${total} test clips`;
}

/** @param {PromotionResult} result */
export function formatPromotion({ model, language, baseline_model, comparison }) {
  const reason = comparison
    ? `Against ${baseline_model}: ${formatComparison(comparison)}`
    : "It was forced, with no comparison.";
  return `${model} now drafts ${language}. ${reason} ${REDRAFT_NOTICE}`;
}

/** @param {RollbackResult} result */
export function formatRollback({ model, language, restored_model }) {
  return `${model} no longer drafts ${language}. Its segments go back to ${restored_model}. ${REDRAFT_NOTICE}`;
}
