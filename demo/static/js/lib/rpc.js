// The RPC client. The methods and their types are generated from demo/api into types.d.ts.

/** @import { RpcMethods, RpcResponse } from "../types.js" */
import { resolveWithin } from "./timers.js";

export const REQUEST_TIMEOUT_MS = 30_000;

/** Dispatches "failure" for each call that is rejected or gets no response. */
export const requestEvents = new EventTarget();

/** @typedef {Record<string, (params: unknown) => Promise<unknown>>} ServerFunctions */

/**
 * Call one of a component's `Methods`. Throws RpcError if the server rejects the call, and ConnectionError
 * if there is no response within `timeoutMs`.
 * @template Methods
 * @typedef {<Method extends keyof Methods & keyof RpcMethods>(
 *   method: Method, params: RpcMethods[Method]["params"], timeoutMs?: number,
 * ) => Promise<RpcMethods[Method]["result"]>} CallRpc
 */

/** There was no response, so the call may or may not have been executed. */
export class ConnectionError extends Error {
  /** @param {ErrorOptions} [options] */
  constructor(options) {
    super("The server cannot be reached, or your login has expired.", options);
  }
}

/** The server rejected the call. The message is its reason. */
export class RpcError extends Error {}

/**
 * @param {unknown} response
 * @returns {response is RpcResponse<any>}
 */
function isRpcResponse(response) {
  return typeof response === "object" && response !== null && "ok" in response;
}

/** @param {Error} error */
function reportFailure(error) {
  requestEvents.dispatchEvent(new Event("failure"));
  return error;
}

/**
 * Wrap Gradio's server functions, which on failure resolve to undefined or never settle.
 * @param {ServerFunctions} server
 * @returns {CallRpc<RpcMethods>}
 */
export function createRpcClient(server) {
  return async (method, params, timeoutMs = REQUEST_TIMEOUT_MS) => {
    const response = await resolveWithin(server[`call_${method}`](params), timeoutMs).catch((cause) => {
      throw reportFailure(new ConnectionError({ cause }));
    });
    if (!isRpcResponse(response)) throw reportFailure(new ConnectionError());
    if (!response.ok) throw reportFailure(new RpcError(response.error));
    if (response.warning) alert(response.warning);
    return response.value;
  };
}

/**
 * Catch handler for a request that is retried or optional: returns null if the request failed, and
 * rethrows any other error.
 * @param {unknown} error
 */
export function ignoreRequestError(error) {
  if (error instanceof ConnectionError || error instanceof RpcError) return null;
  throw error;
}

/** Return a filter that discards responses that arrive after a later request has been made. */
export function createStaleResponseFilter() {
  let latestRequestId = 0;
  return {
    /**
     * Return the result of `request`, or null if it is stale.
     * @template Result
     * @param {Promise<Result>} request
     */
    async keepLatest(request) {
      latestRequestId += 1;
      const requestId = latestRequestId;
      const result = await request;
      return requestId === latestRequestId ? result : null;
    },
    /** Mark the pending request as stale. */
    invalidate() {
      latestRequestId += 1;
    },
  };
}
