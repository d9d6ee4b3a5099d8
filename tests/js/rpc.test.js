import assert from "node:assert/strict";
import { test } from "node:test";
import {
  ConnectionError,
  createRpcClient,
  REQUEST_TIMEOUT_MS,
  RpcError,
} from "../../demo/static/js/lib/rpc.js";
import { useMockClock } from "./support.js";

function callMethod(handler) {
  return createRpcClient({ call_method: handler })("method", { count: 1 });
}

test("a successful call returns its value", async () => {
  assert.equal(await callMethod(async ({ count }) => ({ ok: true, value: count + 1 })), 2);
});

test("an error response throws RpcError with the server's message", async () => {
  await assert.rejects(
    callMethod(async () => ({ ok: false, error: "No such job." })),
    (error) => error instanceof RpcError && error.message === "No such job.",
  );
});

test("a missing, malformed, failed or late response throws ConnectionError", async (context) => {
  const advanceClock = useMockClock(context);
  const handlers = [
    async () => undefined,
    async () => ({ detail: "Not authenticated" }),
    () => Promise.reject(new TypeError("Failed to fetch")),
    () => new Promise(() => {}),
  ];
  const rejections = handlers.map((handler) => assert.rejects(callMethod(handler), ConnectionError));
  await Promise.all([...rejections, advanceClock(REQUEST_TIMEOUT_MS)]);
});
