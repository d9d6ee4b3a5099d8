import assert from "node:assert/strict";
import { test } from "node:test";
import {
  findSplitOffset,
  findSplitPoint,
  findWordStart,
  offsetToSample,
} from "../../demo/static/js/audio/text-alignment.js";
import { createSegment } from "./support.js";

const LEAD_IN_SAMPLES = 2400;

/** Word N of the draft spans seconds N + 1 to N + 1.75 of the recording. */
function createTimedSegment(text) {
  const words = text
    .split(" ")
    .map((word, index) => ({ text: word, start: 16_000 * (index + 1), end: 16_000 * (index + 1) + 12_000 }));
  return createSegment(1, { start: 16_000, end: 16_000 * (words.length + 1), drafts: [{ words }] });
}

test("words are matched regardless of case, punctuation and inserted words", () => {
  const text = "Well, ONE two, and Three!";
  const segment = createTimedSegment("one two three");
  assert.equal(offsetToSample(segment, text, text.indexOf("two")), 32_000);
  assert.equal(offsetToSample(segment, text, text.indexOf("Three")), 48_000);
  assert.equal(offsetToSample(segment, text, text.length), 60_000);
});

test("a deleted word does not shift the words after it", () => {
  assert.equal(offsetToSample(createTimedSegment("one two three"), "one three", 4), 48_000);
});

test("the sample never decreases with the offset, and stays inside the segment", () => {
  const segment = createTimedSegment("a b a c b");
  for (const text of ["", " ", "b a", "a b a c b", "x  a y\nb b b", "unrelated words only"]) {
    const samples = Array.from({ length: text.length + 1 }, (_, offset) =>
      offsetToSample(segment, text, offset),
    );
    const bounded = [segment.start, ...samples, segment.end];
    assert.ok(
      bounded.every((sample, index) => index === 0 || sample >= bounded[index - 1]),
      `${text}: ${bounded}`,
    );
  }
});

test("with no word timestamps, the sample is proportional to the offset", () => {
  const segment = createSegment(1, { start: 0, end: 80_000, drafts: [{ words: [] }] });
  assert.equal(offsetToSample(segment, "abcdefgh", 4), 40_000);
});

test("findWordStart returns the word's start minus the lead-in, inside the segment", () => {
  const segment = createTimedSegment("one two three");
  assert.equal(findWordStart(segment, "one two three", "one tw".length, true), 32_000 - LEAD_IN_SAMPLES);
  assert.equal(findWordStart(segment, "one two three", 1, true), segment.start);
});

test("findWordStart segments Khmer words without spaces", () => {
  const words = ["ខ្ញុំ", "ស្រឡាញ់", "អ្នក"];
  const text = words.join("");
  const segment = createSegment(1, { start: 0, end: 160_000 });
  const wordOffset = words[0].length;
  const expected = offsetToSample(segment, text, wordOffset) - LEAD_IN_SAMPLES;
  assert.equal(findWordStart(segment, text, wordOffset + 3, false), expected);
  assert.equal(findWordStart(segment, "", 0, false), 80_000 - LEAD_IN_SAMPLES);
});

test("findSplitPoint selects the silence between the words at the cursor", () => {
  const segment = createTimedSegment("one two three");
  const clip = { start: 8000, samples: new Float32Array(64_000).fill(0.5) };
  clip.samples.fill(0, 20_000 - clip.start, 26_000 - clip.start); // a longer silence, inside another word
  clip.samples.fill(0, 46_000 - clip.start, 47_200 - clip.start);
  for (const cursor of ["one two".length, "one two ".length]) {
    const sample = findSplitPoint(segment, clip, "one two three", cursor);
    assert.ok(sample > 46_000 && sample < 47_200, `cursor ${cursor}: sample ${sample}`);
  }
});

test("a split keeps trailing punctuation with its word", () => {
  assert.equal(findSplitOffset('my card." Can you', 7), 9);
  assert.equal(findSplitOffset("ទៅ។មក", 2), 3);
  assert.equal(findSplitOffset('he said "go"', 8), 8);
  assert.equal(findSplitOffset("one two", 3), 3);
});
