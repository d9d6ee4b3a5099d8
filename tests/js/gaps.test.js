import assert from "node:assert/strict";
import { test } from "node:test";
import { secondsToSamples } from "../../demo/static/js/audio/samples.js";
import { listGaps, selectAddedSpan } from "../../demo/static/js/recording/gaps.js";

const toSpan = (seconds) => seconds.map(secondsToSamples);
const createSegment = (start, end) => ({ start: secondsToSamples(start), end: secondsToSamples(end) });

test("listGaps omits covered audio and gaps that are too short for a segment", () => {
  const segments = [createSegment(1, 10), createSegment(2, 3), createSegment(10.1, 12)];
  assert.deepEqual(listGaps(segments, secondsToSamples(20)), [toSpan([0, 1]), toSpan([12, 20])]);
});

test("selectAddedSpan takes a short gap whole, and a long one around the playhead", () => {
  const gaps = [toSpan([10, 12]), toSpan([30, 90])];
  assert.deepEqual(selectAddedSpan(gaps, secondsToSamples(13)), toSpan([10, 12]));
  assert.deepEqual(selectAddedSpan(gaps, secondsToSamples(60)), toSpan([56, 64]));
  assert.deepEqual(selectAddedSpan(gaps, secondsToSamples(90)), toSpan([82, 90]));
  assert.equal(selectAddedSpan(gaps, secondsToSamples(20)), null);
});
