// Requests to the node. Each has a time limit, so that a stalled link cannot hold up the page.

const TIME_LIMIT_MS = 8000;
/** The slowest link on which a photo is still expected to arrive. */
const BYTES_PER_MS = 30;
/** Browsers finish a request after a reload only if it is smaller than 64 kB. */
const LARGEST_KEPT_ALIVE = 16_000;

export const token = new URLSearchParams(location.search).get("token");

/** The node has answered, but not with success. */
export class Refusal extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

/** Returns the response, and its body as `read` gives it. */
async function request(path, query, read, { timeLimit = TIME_LIMIT_MS, ...options } = {}) {
  const given = Object.entries(query).filter(([, value]) => value !== undefined && value !== null);
  const headers = { Authorization: `Bearer ${token}`, "Content-Type": "application/json" };
  try {
    const signal = AbortSignal.timeout(timeLimit);
    const response = await fetch(`api/${path}?${new URLSearchParams(given)}`, { headers, signal, ...options });
    if (response.ok) return { response, body: await read(response) };
    // A proxy answers with a whole page of HTML.
    const isOurs = response.headers.get("Content-Type")?.startsWith("text/plain");
    throw new Refusal(response.status, isOurs ? await response.text() : `HTTP status ${response.status}`);
  } catch (error) {
    if (error instanceof Refusal) throw error;
    const hasStalled = ["TimeoutError", "AbortError"].includes(error.name);
    throw new Error(
      `the node ${hasStalled ? `has not answered for ${Math.round(timeLimit / 1000)} s` : "cannot be reached"}`,
    );
  }
}

export async function getJson(path, query = {}, timeLimit = TIME_LIMIT_MS) {
  return (await request(path, query, (response) => response.json(), { timeLimit })).body;
}

export async function getFile(path, query = {}, timeLimit = TIME_LIMIT_MS) {
  const { response, body } = await request(path, query, (response) => response.blob(), { timeLimit });
  return { file: body, headers: response.headers };
}

export async function post(path, body, query = {}) {
  const timeLimit = TIME_LIMIT_MS + Math.round(body.length / BYTES_PER_MS);
  const options = { method: "POST", body, timeLimit, keepalive: body.length < LARGEST_KEPT_ALIVE };
  await request(path, query, (response) => response.text(), options);
  document.dispatchEvent(new Event("posted"));
}

export function randomId() {
  return crypto.getRandomValues(new Uint32Array(2)).reduce((id, word) => id + word.toString(36), "");
}

/** Starts the id of each query from this browser, by which its own are told from the others. */
export const ownPrefix = localStorage.operator ??= `${randomId()}-`;

/** Sends a query under an id. If that fails, it is not answered later. */
export async function sendQuery(id, query, pointing = {}) {
  try {
    await post("query", JSON.stringify({ id, ...query }), pointing);
  } catch (error) {
    // A paused node may yet read it. The cancellation may fail too, but the page shows what happens.
    if (!(error instanceof Refusal && error.status < 500)) post("cancel", id).catch(() => {});
    throw error;
  }
}
