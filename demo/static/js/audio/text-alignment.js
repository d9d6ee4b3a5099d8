// Mapping an offset in the edited text to a sample, through the words that it shares with a draft.

/** @import { Word } from "../types.js" */
/** @import { AudioClip } from "./player.js" */
import { secondsToSamples } from "./samples.js";

/** @typedef {{start: number, end: number, drafts: {words: Word[]}[]}} TimedSegment */
/** @typedef {{startOffset: number, endOffset: number, start: number}} TextWord */

const LEAD_IN_SAMPLES = secondsToSamples(0.15); // models emit word start times slightly late
const ENERGY_HOP_SAMPLES = secondsToSamples(0.01);
const ENERGY_RADIUS_SAMPLES = secondsToSamples(0.03);
const TIMED_SEARCH_MARGIN_SAMPLES = secondsToSamples(0.12);
const UNTIMED_SEARCH_MARGIN_SAMPLES = secondsToSamples(0.5); // no draft has word timestamps
const WORD_SEGMENTER = new Intl.Segmenter(undefined, { granularity: "word" });

/** @param {string} word */
function normalizeWord(word) {
  return word.toLowerCase().replace(/[^\p{L}\p{M}\p{N}]/gu, "");
}

/** @param {TimedSegment} segment */
function getTimedWords(segment) {
  return segment.drafts.find((draft) => draft.words.length > 0)?.words ?? [];
}

/**
 * Return the index pairs of a longest common subsequence.
 * @param {string[]} left
 * @param {string[]} right
 */
function findCommonSubsequence(left, right) {
  // lengths[i][j] is the length for the suffixes left[i:] and right[j:].
  const lengths = Array.from({ length: left.length + 1 }, () => new Uint32Array(right.length + 1));
  for (let i = left.length - 1; i >= 0; i--) {
    for (let j = right.length - 1; j >= 0; j--) {
      if (left[i] === right[j]) lengths[i][j] = lengths[i + 1][j + 1] + 1;
      else lengths[i][j] = Math.max(lengths[i + 1][j], lengths[i][j + 1]);
    }
  }
  const indexPairs = [];
  let leftIndex = 0;
  let rightIndex = 0;
  while (leftIndex < left.length && rightIndex < right.length) {
    if (left[leftIndex] === right[rightIndex]) {
      indexPairs.push([leftIndex, rightIndex]);
      leftIndex += 1;
      rightIndex += 1;
    } else if (lengths[leftIndex + 1][rightIndex] >= lengths[leftIndex][rightIndex + 1]) {
      leftIndex += 1;
    } else {
      rightIndex += 1;
    }
  }
  return indexPairs;
}

/**
 * Return the points at which both the text offset and the sample are known, in increasing order.
 * @param {TimedSegment} segment
 * @param {string} text
 */
function computeAnchors(segment, text) {
  const draftWords = getTimedWords(segment);
  const textWords = Array.from(text.matchAll(/\S+/g));
  const indexPairs = findCommonSubsequence(
    textWords.map((match) => normalizeWord(match[0])),
    draftWords.map((word) => normalizeWord(word.text)),
  );
  const wordAnchors = indexPairs.flatMap(([textIndex, draftIndex]) => {
    const match = textWords[textIndex];
    return [
      { offset: match.index, sample: draftWords[draftIndex].start },
      { offset: match.index + match[0].length, sample: draftWords[draftIndex].end },
    ];
  });
  // The outer anchors lie outside the text, so that every offset has an anchor on each side.
  return [
    { offset: -1, sample: segment.start },
    ...wordAnchors,
    { offset: text.length + 1, sample: segment.end },
  ];
}

/**
 * Interpolate the sample for `offset` in `text` linearly between the nearest anchors.
 * @param {TimedSegment} segment
 * @param {string} text
 * @param {number} offset
 */
export function offsetToSample(segment, text, offset) {
  return interpolateSample(computeAnchors(segment, text), offset);
}

/**
 * Return the words of `text` with their offsets, and the sample at which each starts.
 * @param {TimedSegment} segment
 * @param {string} text
 * @param {boolean} hasWordSpaces
 * @returns {TextWord[]}
 */
export function listTextWords(segment, text, hasWordSpaces) {
  const anchors = computeAnchors(segment, text);
  const matches = hasWordSpaces
    ? Array.from(text.matchAll(/\S+/g), (match) => ({ index: match.index, segment: match[0] }))
    : Array.from(WORD_SEGMENTER.segment(text)).filter((match) => match.isWordLike);
  return matches.map(({ index, segment: word }) => ({
    startOffset: index,
    endOffset: index + word.length,
    start: interpolateSample(anchors, index),
  }));
}

/**
 * @param {{offset: number, sample: number}[]} anchors
 * @param {number} offset
 */
function interpolateSample(anchors, offset) {
  const nextIndex = anchors.findIndex((anchor) => anchor.offset > offset);
  const previous = anchors[nextIndex - 1];
  const next = anchors[nextIndex];
  const fraction = (offset - previous.offset) / (next.offset - previous.offset);
  return Math.round(previous.sample + fraction * (next.sample - previous.sample));
}

/**
 * Return the sample from which to play a word that starts at `wordStart`.
 * @param {TimedSegment} segment
 * @param {number} wordStart
 */
export function applyLeadIn(segment, wordStart) {
  return Math.max(segment.start, wordStart - LEAD_IN_SAMPLES);
}

/**
 * Return the sample from which to play the word at `cursor`.
 * @param {TimedSegment} segment
 * @param {string} text
 * @param {number} cursor
 * @param {boolean} hasWordSpaces If false, as in Khmer, the browser's dictionary segments the words.
 */
export function findWordStart(segment, text, cursor, hasWordSpaces) {
  let offset = text.slice(0, cursor).search(/\S*$/);
  if (!hasWordSpaces) {
    const words = WORD_SEGMENTER.segment(text);
    offset = words.containing(Math.min(cursor, text.length - 1))?.index ?? 0;
  }
  return applyLeadIn(segment, offsetToSample(segment, text, offset));
}

/**
 * Return `cursor`, moved past any punctuation that ends the word before it, so that no part starts with that.
 * @param {string} text
 * @param {number} cursor
 */
export function findSplitOffset(text, cursor) {
  const followsWord = /\S$/.test(text.slice(0, cursor));
  const punctuation = /^(?:\p{P}+(?=\s|$)|\p{Terminal_Punctuation}+)/u.exec(text.slice(cursor))?.[0] ?? "";
  return followsWord ? cursor + punctuation.length : cursor;
}

/**
 * Return the sample of lowest energy between the words on either side of `cursor`.
 * @param {TimedSegment} segment
 * @param {AudioClip} clip
 * @param {string} text
 * @param {number} cursor
 */
export function findSplitPoint(segment, clip, text, cursor) {
  const hasTimestamps = getTimedWords(segment).length > 0;
  const margin = hasTimestamps ? TIMED_SEARCH_MARGIN_SAMPLES : UNTIMED_SEARCH_MARGIN_SAMPLES;
  const gapStart = offsetToSample(segment, text, text.slice(0, cursor).trimEnd().length);
  const gapEnd = offsetToSample(segment, text, text.length - text.slice(cursor).trimStart().length);
  const searchStart = Math.max(segment.start, gapStart - margin);
  const searchEnd = Math.min(segment.end, gapEnd + margin);
  let bestSample = gapStart;
  let minEnergy = Infinity;
  for (let sample = searchStart; sample <= searchEnd; sample += ENERGY_HOP_SAMPLES) {
    const center = sample - clip.start;
    const frame = clip.samples.subarray(
      Math.max(0, center - ENERGY_RADIUS_SAMPLES),
      center + ENERGY_RADIUS_SAMPLES,
    );
    const energy = frame.reduce((sum, amplitude) => sum + amplitude * amplitude, 0);
    if (energy < minEnergy) {
      bestSample = sample;
      minEnergy = energy;
    }
  }
  return bestSample;
}
