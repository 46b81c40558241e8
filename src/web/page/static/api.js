// Requests to the node. Each has a time limit, so that a stalled link cannot hold up the page.

const TIME_LIMIT_MS = 8000;
const DOWNLOAD_TIME_LIMIT_MS = 120_000;
/** The slowest upload speed that we allow for. A POST's time limit grows with its size at this rate. */
const BYTES_PER_MS = 30;
/** In characters. Browsers finish a `keepalive` request after a reload, but only allow that for bodies under 64 kB. */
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
    // The node's errors are plain text. A proxy's may be a whole page of HTML, which we do not show.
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

/** Saves a file of the node's on this computer. */
export async function download(path, query, name) {
  const { file } = await getFile(path, query, DOWNLOAD_TIME_LIMIT_MS);
  const link = Object.assign(document.createElement("a"), { href: URL.createObjectURL(file), download: name });
  link.click();
  URL.revokeObjectURL(link.href);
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

/** The prefix of the ids of this browser's queries. It distinguishes them from those of other operators. */
export const ownPrefix = localStorage.operator ??= `${randomId()}-`;

/** Sends a query under an id. If it is unclear whether the query arrived, it is cancelled, to avoid a late answer. */
export async function sendQuery(id, query, pointing = {}) {
  try {
    await post("query", JSON.stringify({ id, ...query }), pointing);
  } catch (error) {
    // A paused node may still read the query later. If the cancellation fails too, the query's card will show up.
    if (!(error instanceof Refusal && error.status < 500)) post("cancel", id).catch(() => {});
    throw error;
  }
}
