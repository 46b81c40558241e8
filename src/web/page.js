// Text from operators and models only ever becomes text nodes.

const MAX_CARDS = 200;
const SILENCE_MS = 4000;
const POST_TIMEOUT_MS = 15000;
const token = new URLSearchParams(location.search).get("token");
const byId = (id) => document.getElementById(id);
const randomId = () => crypto.getRandomValues(new Uint32Array(2)).reduce((id, word) => id + word.toString(36), "");
const conversation = `page-${randomId()}`;

const route = (path, query = {}) => `/api/${path}?${new URLSearchParams({ ...query, token })}`;
const clock = (time) => new Date(time).toLocaleString([], isToday(time) ? { timeStyle: "medium" } : {});
const isToday = (time) => new Date(time).toDateString() === new Date().toDateString();
const age = (seconds) => (seconds < 10 ? `${seconds.toFixed(1)} s` : `${Math.round(seconds)} s`);
const readable = (text) => (text.startsWith("{") ? text.slice(1, -1).replace(/"(\w+)":/g, " $1 ").trim() : text);

function make(tag, className, ...children) {
  const node = Object.assign(document.createElement(tag), { className });
  node.append(...children);
  return node;
}

async function post(path, body) {
  const response = await fetch(route(path), { method: "POST", body, signal: AbortSignal.timeout(POST_TIMEOUT_MS) });
  if (!response.ok) throw new Error(await response.text());
}

// Keeps one element for each item, so that an update neither flickers nor steals a click.
function reconcile(parent, items, keyOf, create, update) {
  const old = new Map([...parent.children].map((child) => [child.dataset.key, child]));
  for (const item of items) {
    const node = old.get(keyOf(item)) ?? parent.appendChild(create(item));
    node.dataset.key = keyOf(item);
    old.delete(node.dataset.key);
    update(node, item);
  }
  old.forEach((node) => node.remove());
}

function setBadge(card, text, tone = "") {
  Object.assign(card.querySelector(".badge"), { textContent: text, className: `badge ${tone}` });
}

function evidenceButton(evidence) {
  const src = route(`picture/${evidence.digest}`);
  const label = evidence.age_s === null ? evidence.id : `${evidence.id} · ${age(evidence.age_s)} old`;
  const image = Object.assign(new Image(...evidence.size), { src, alt: evidence.caption, loading: "lazy" });
  const button = Object.assign(make("button", "", image, make("small", "", label)), { title: evidence.caption });
  button.onclick = () => {
    byId("viewer").querySelector("img").src = src;
    byId("viewer").querySelector("p").textContent = evidence.caption;
    byId("viewer").showModal();
  };
  return button;
}

// Cameras

function cameraCard({ topic }) {
  const name = make("span", "topic", ...topic.split(/(?=\/)/).flatMap((word) => [word, make("wbr", "")]));
  return make("figure", "camera card", new Image(), make("figcaption", "row", name, make("span", "badge")));
}

// The age shown is that of the picture shown, which on a slow link is older than the camera's newest.
function updateCamera(card, camera) {
  const image = card.querySelector("img");
  const taken = performance.now() - (camera.age_s ?? Infinity) * 1000;
  if (!document.hidden && camera.age_s !== null && !card.isLoading && (!camera.stale || !image.src)) {
    card.isLoading = true;
    image.onerror = () => (card.isLoading = false);
    image.onload = () => Object.assign(card, { isLoading: false, taken });
    image.src = route("thumbnail", { camera: camera.topic, at: Date.now() });
  }
  const seconds = (performance.now() - (camera.stale ? taken : (card.taken ?? taken))) / 1000;
  const isStale = Boolean(camera.stale) || seconds > camera.age_s + Math.max(3, 2 / (camera.rate_hz ?? 1));
  card.classList.toggle("stale", isStale);
  card.title = camera.stale ?? camera.doubt ?? "";
  if (camera.doubt && !isStale) setBadge(card, "several publishers", "warn");
  else setBadge(card, camera.age_s === null ? "no frame" : `${age(seconds)} old`, isStale ? "bad" : "");
}

// Questions

const exchanges = new Map();
const mine = new Set();

function addExchange(id, text, time) {
  const parts = {
    steps: make("div", "steps"),
    answer: make("p", "answer"),
    error: make("p", "error"),
    warnings: make("p", "warnings"),
    evidence: make("div", "evidence"),
    cost: make("small", ""),
  };
  const heading = make("div", "row", make("p", "question", text), make("time", "", make("small", "", clock(time))));
  const card = make("article", "exchange card open", heading, ...Object.values(parts));
  byId("chat").append(card);
  if (byId("chat").children.length > MAX_CARDS) byId("chat").firstChild.remove();
  exchanges.set(id, { card, ...parts, calls: new Map() });
}

function applyEvent(event) {
  const exchange = exchanges.get(event.id);
  if (!exchange) return;
  switch (event.type) {
    case "delta":
      if (exchange.step !== event.step) exchange.answer.textContent = "";
      exchange.step = event.step;
      return exchange.answer.append(event.text);
    case "tool_call": {
      const values = Object.values(event.arguments ?? {}).map((value) => JSON.stringify(value));
      const shown = typeof event.arguments === "string" ? event.arguments : values.join(", ");
      return exchange.calls.set(event.call_id, exchange.steps.appendChild(make("p", "", `${event.name}(${shown})`)));
    }
    case "tool_result": {
      const line = exchange.calls.get(event.call_id);
      line?.append(` → ${readable(event.text)}`);
      line?.classList.toggle("failed", event.is_error);
      return line?.setAttribute("title", event.text);
    }
    case "answer":
    case "error":
      return endExchange(event);
  }
}

function endExchange({ id, type, text, message, evidence, warnings = [], usage, timings }) {
  const exchange = exchanges.get(id);
  if (type === "answer") exchange.answer.textContent = text;
  else exchange.error.textContent = message;
  exchange.card.classList.replace("open", type === "answer" ? "done" : "broken");
  exchange.warnings.textContent = warnings.filter((warning) => !(text ?? message).includes(warning)).join("\n");
  if (evidence) exchange.evidence.replaceChildren(...evidence.map(evidenceButton));
  const tokens = usage ? usage.input_tokens + usage.output_tokens : 0;
  if (tokens) exchange.cost.textContent = `${age(timings.total_ms / 1000)} · ${tokens.toLocaleString()} tokens`;
  exchanges.delete(id);
  mine.delete(id);
  byId("stop").hidden = mine.size === 0;
}

async function submit(query, input) {
  const [id, text] = [randomId(), input.value];
  mine.add(id);
  byId("stop").hidden = false;
  input.value = "";
  byId("chat").scrollTop = byId("chat").scrollHeight;
  try {
    await post("query", JSON.stringify({ id, ...query }));
  } catch (error) {
    // A paused node may yet read the question, and must then not answer it.
    post("cancel", id).catch(console.warn);
    input.value ||= text;
    if (!exchanges.has(id)) addExchange(id, text, Date.now());
    const cause = error.name === "TimeoutError" ? `it has not answered for ${POST_TIMEOUT_MS / 1000} s` : error.message;
    endExchange({ id, type: "error", message: `The node was not reached: ${cause}` });
  }
}

// Watches

function watchCard({ id, condition }) {
  const cancel = Object.assign(make("button", "quiet", "Cancel"), { onclick: () => post("cancel", id) });
  return make("div", "card", make("p", "", condition), make("div", "row", make("span", "badge"), cancel), make("small", "coverage"));
}

function describeCoverage({ topic, blind, coverage, delay_s }) {
  const delay = delay_s === null ? "" : `, verdicts after ${delay_s} s`;
  return `${topic}: ${blind ? "blind" : `${Math.floor(coverage * 100)}% covered${delay}`}`;
}

function updateWatch(card, { blind, triggered, cameras }) {
  card.title = blind ?? "";
  card.querySelector(".coverage").textContent = cameras.map(describeCoverage).join("\n");
  setBadge(card, ...(blind ? ["blind", "bad"] : triggered ? ["triggered", "warn"] : ["watching"]));
}

function addAlert({ type, condition, text, camera, frame_time, evidence, time }) {
  const when = [camera, clock(frame_time ?? time)].filter(Boolean).join(" · ");
  const heading = make("div", "row", make("span", "badge"), make("small", "", when));
  const pictures = make("div", "evidence", ...evidence.map(evidenceButton));
  const card = make("div", "alert card", heading, make("p", "", condition), make("small", "", text), pictures);
  setBadge(card, type, { triggered: "warn", blind: "bad" }[type]);
  byId("alerts").prepend(card);
  byId("alerts").children[MAX_CARDS]?.remove();
}

// The connection

let silence;

function setHealth(text, isBad) {
  Object.assign(byId("health"), { textContent: text, title: text, className: isBad ? "bad" : "" });
}

function goOffline() {
  document.body.classList.add("offline");
  setHealth("No connection. If the node was restarted, open its new link.", true);
}

function showStatus({ cameras, watches, model, waiting, running, doubt }) {
  clearTimeout(silence);
  silence = setTimeout(goOffline, SILENCE_MS);
  document.body.classList.remove("offline");
  const fault = doubt ?? model.fault;
  setHealth(fault ?? (waiting ? `${model.name} · ${waiting} waiting` : model.name), fault);
  reconcile(byId("cameras"), cameras, (camera) => camera.topic, cameraCard, updateCamera);
  reconcile(byId("watches"), watches, (watch) => watch.id, watchCard, updateWatch);
  for (const [id, exchange] of exchanges) {
    // An ending can trail the status by a moment, so one idle status proves nothing.
    exchange.idle = waiting + running ? 0 : (exchange.idle ?? 0) + 1;
    if (exchange.idle > 2) endExchange({ id, type: "error", message: "The ending of this query was not recorded." });
  }
}

function showPast(records) {
  exchanges.clear();
  byId("chat").replaceChildren();
  byId("alerts").replaceChildren();
  for (const { kind, id, text, time, events } of records) {
    if (kind === "query") addExchange(id, text, time);
    events.forEach(kind === "query" ? applyEvent : addAlert);
  }
}

const handlers = {
  status: showStatus,
  asked: ({ id, text }) => exchanges.has(id) || addExchange(id, text, Date.now()),
  event: applyEvent,
  picture: ({ id, evidence }) => exchanges.get(id)?.evidence.append(evidenceButton(evidence)),
  alert: addAlert,
};

function followingChat(change) {
  const chat = byId("chat");
  const wasAtEnd = chat.scrollHeight - chat.scrollTop - chat.clientHeight < 60;
  change();
  if (wasAtEnd) chat.scrollTop = chat.scrollHeight;
}

// Live reports wait for the past, so that they are applied on top of it.
let caughtUp = Promise.resolve();
const source = new EventSource(route("events"));
source.onerror = goOffline;
source.onopen = () => {
  const past = fetch(route("past")).then((response) => response.json());
  caughtUp = past.then((records) => records.length && followingChat(() => showPast(records)), console.warn);
};
for (const [kind, handle] of Object.entries(handlers)) {
  source.addEventListener(kind, ({ data }) => caughtUp.then(() => followingChat(() => handle(JSON.parse(data)))));
}

byId("ask").onsubmit = (event) => {
  event.preventDefault();
  submit({ text: byId("question").value, conversation }, byId("question"));
};
byId("watch").onsubmit = (event) => {
  event.preventDefault();
  submit({ watch: byId("condition").value }, byId("condition"));
};
byId("stop").onclick = () => [...mine].reverse().forEach((id) => post("cancel", id));
byId("viewer").onclick = () => byId("viewer").close();
