// Requests to the node. Each has a time limit, so that a stalled link cannot hold up the page.

const TIME_LIMIT_MS = 8000;
const DOWNLOAD_TIME_LIMIT_MS = 120_000;
/** The slowest upload speed that we allow for. A POST's time limit grows with its size at this rate. */
const BYTES_PER_MS = 30;
/** In characters. Browsers finish a `keepalive` request after a reload, but only allow that for bodies under 64 kB. */
const LARGEST_KEPT_ALIVE = 16_000;

export const token = new URLSearchParams(location.search).get("token");
const HEADERS = { Authorization: `Bearer ${token}`, "Content-Type": "application/json" };

/** The node has answered, but not with success. */
export class Refusal extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

/** No answer has come from the node. */
export class ConnectionError extends Error {}

/** Returns the response, and its body as `read` gives it. An abort through `signal` throws the signal's reason. */
async function request(path, query, read, { timeLimit = TIME_LIMIT_MS, signal, ...options } = {}) {
  const given = Object.entries(query).filter(([, value]) => value !== undefined && value !== null);
  const timeout = AbortSignal.timeout(timeLimit);
  const send = options.onProgress ? fetchWithProgress : fetch;
  let response, body;
  try {
    response = await send(`api/${path}?${new URLSearchParams(given)}`, {
      headers: HEADERS,
      signal: signal ? AbortSignal.any([signal, timeout]) : timeout,
      ...options,
    });
    body = await (response.ok ? read(response) : response.text());
  } catch {
    signal?.throwIfAborted();
    const cause = timeout.aborted ? `has not answered for ${Math.round(timeLimit / 1000)} s` : "cannot be reached";
    throw new ConnectionError(`the node ${cause}`);
  }
  if (response.ok) return { response, body };
  // The node's errors are plain text. A proxy's may be a whole page of HTML, which we do not show.
  if (response.headers.get("Content-Type")?.startsWith("text/plain")) throw new Refusal(response.status, body);
  const message = `HTTP status ${response.status}`;
  throw response.status >= 500 ? new ConnectionError(message) : new Refusal(response.status, message);
}

/** Like `fetch`, which cannot report on an upload. It calls `onProgress` with the share that is sent, from 0 to 1. */
function fetchWithProgress(url, { method, headers, body, signal, onProgress }) {
  return new Promise((resolve, reject) => {
    signal.throwIfAborted();
    const call = new XMLHttpRequest();
    call.open(method, url);
    Object.entries(headers).forEach(([name, value]) => call.setRequestHeader(name, value));
    call.upload.onprogress = ({ loaded, total }) => onProgress(loaded / total);
    call.onerror = call.onabort = reject;
    call.onload = () => {
      const headers = { "Content-Type": call.getResponseHeader("Content-Type") };
      resolve(new Response(call.responseText, { status: call.status, headers }));
    };
    signal.onabort = () => call.abort();
    call.send(body);
  });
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

/** For a large body, `upload` can have a `signal` that stops it, and an `onProgress` function. */
export async function post(path, body, query = {}, upload = {}) {
  const timeLimit = TIME_LIMIT_MS + Math.round(body.length / BYTES_PER_MS);
  const options = { method: "POST", body, timeLimit, keepalive: body.length < LARGEST_KEPT_ALIVE, ...upload };
  await request(path, query, (response) => response.text(), options);
  document.dispatchEvent(new Event("posted"));
}

export function randomId() {
  return crypto.getRandomValues(new Uint32Array(2)).reduce((id, word) => id + word.toString(36), "");
}

/** The prefix of the ids of this browser's queries. It distinguishes them from those of other operators. */
export const ownPrefix = localStorage.operator ??= `${randomId()}-`;

/** Sends a query under an id. If it is unclear whether the query arrived, it is cancelled, to avoid a late answer. */
export async function sendQuery(id, query, pointing = {}, upload = {}) {
  try {
    await post("query", JSON.stringify({ id, ...query }), pointing, upload);
  } catch (error) {
    // A paused node may still read the query later. If the cancellation fails too, the query's card will show up.
    if (!(error instanceof Refusal && error.status < 500)) post("cancel", id).catch(() => {});
    throw error;
  }
}
