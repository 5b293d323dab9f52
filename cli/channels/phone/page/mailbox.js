// Posting to a relay's boxes, and reading from them.

/** How long a reply may take, beyond any wait that was asked for. */
const TIMEOUT_MS = 10_000;

/** @param {string} url @param {RequestInit} options */
async function call(url, options) {
  const reply = await fetch(url, {
    cache: "no-store",
    credentials: "omit",
    redirect: "error",
    ...options,
  });
  if (!reply.ok) throw new Error(`The relay answered ${reply.status}.`);
  return reply.json();
}

/** @param {string} relay @param {string} box @param {string} message */
export async function post(relay, box, message) {
  // A body of plain text needs no preflight when the relay has another origin.
  const body = JSON.stringify({ body: message });
  await call(`${relay}/v1/boxes/${box}`, {
    method: "POST",
    body,
    signal: AbortSignal.timeout(TIMEOUT_MS),
  });
}

/**
 * The messages after a cursor, and the next cursor. Waits up to `seconds` for one.
 * @param {string} relay @param {string} box @param {number} after @param {number} seconds
 * @param {AbortSignal} [stop]
 * @returns {Promise<{messages: string[], next: number}>}
 */
export async function read(relay, box, after, seconds, stop) {
  const calling = new AbortController();
  const abort = () => calling.abort();
  const timer = setTimeout(abort, seconds * 1000 + TIMEOUT_MS);
  stop?.addEventListener("abort", abort);
  try {
    /** @type {{messages: {body: string}[], next: number}} */
    const { messages, next } = await call(
      `${relay}/v1/boxes/${box}?after=${after}&wait=${seconds}`,
      {
        signal: calling.signal,
      },
    );
    return {
      messages: messages.map(({ body }) => body),
      next: Number.isInteger(next) ? next : after,
    };
  } finally {
    clearTimeout(timer);
    stop?.removeEventListener("abort", abort);
  }
}
