// Timer helpers.

/**
 * @param {number} durationMs
 * @returns {Promise<void>}
 */
export function sleep(durationMs) {
  return new Promise((resolve) => setTimeout(resolve, durationMs));
}

/**
 * Return the result of `promise`, or `undefined` if it is still pending after `timeoutMs`.
 * @template Result
 * @param {Promise<Result>} promise
 * @param {number} timeoutMs
 * @returns {Promise<Result | undefined>}
 */
export function resolveWithin(promise, timeoutMs) {
  return new Promise((resolve, reject) => {
    const timer = setTimeout(() => resolve(undefined), timeoutMs);
    promise.then(resolve, reject).finally(() => clearTimeout(timer));
  });
}

/**
 * Return a function that calls `action` once it has not been called for `delayMs`.
 * @param {() => unknown} action
 * @param {number} delayMs
 */
export function debounce(action, delayMs) {
  let timer = 0;
  return () => {
    clearTimeout(timer);
    timer = setTimeout(action, delayMs);
  };
}
