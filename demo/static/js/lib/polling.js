// Repeating a request while the server is working.

/**
 * Fetch and render the state once. Returns the delay in ms before the next poll, or null to stop.
 * `isStale()` becomes true once a later poll has started, and the response must then be ignored.
 * @typedef {(isStale: () => boolean) => Promise<number | null>} PollFunction
 */

/**
 * Return a function that polls at once, and then for as long as `poll` returns a delay. Calling it again
 * restarts the loop, so that only one loop ever runs.
 * @param {PollFunction} poll
 * @param {AbortSignal} signal Stops the loop.
 */
export function createPoller(poll, signal) {
  let latestPollId = 0;
  let timer = 0;
  return async function startPolling() {
    clearTimeout(timer);
    if (signal.aborted) return;
    latestPollId += 1;
    const pollId = latestPollId;
    const isStale = () => pollId !== latestPollId;
    const delayMs = await poll(isStale);
    if (delayMs !== null && !isStale()) timer = setTimeout(startPolling, delayMs);
  };
}
