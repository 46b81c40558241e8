// The watches, each with its coverage, its causes of blindness and its alerts.

import { ownPrefix, post, randomId, sendQuery } from "./api.js";
import { withNames } from "./camera-names.js";
import { CardList } from "./cards.js";
import { byId, clock, duration, make, makeButton, reconcile, setText } from "./dom.js";
import { attempt } from "./problems.js";
import * as order from "./watch-order.js";

/** Cancel turns into Restart. The button ignores clicks for this long, so that a double click does not do both. */
const REST_MS = 1500;
const panel = byId("watches");

const keyOf = (id, condition) => JSON.stringify([id, condition]);

/** Each watch that is running or has alerts: its `id` and `condition`, and its `status` and `alerts` if it has them. */
export function groupsOf(state) {
  const groups = new Map();
  const add = (id, condition, part) => {
    const key = keyOf(id, condition);
    groups.set(key, { key, id, condition, ...groups.get(key), ...part });
  };
  state.status.watches.forEach((status) => add(status.id, status.condition, { status }));
  state.alerts.forEach((alerts) => add(alerts.latest.watch, alerts.latest.condition, { alerts }));
  return [...groups.values()];
}

export function update(state, groups, views) {
  // A watch that was just cancelled stays in the list for a moment, so that it does not vanish before its last alert.
  const leaving = [...panel.children].filter((node) => node.restsUntil > Date.now()).map((node) => node.group);
  const all = [...groups, ...leaving.filter(({ key }) => groups.every((group) => group.key !== key))];
  reconcile(panel, all, (group) => group.key, create, (node, group) => {
    node.group = group;
    node.lastStatus = group.status ?? node.lastStatus;
    describe(node, group);
    if (state.starts_over) startOver(node);
    state.cards.forEach((card) => node.list.show(card));
    markUnread(node);
  });
  order.update();
  // All watches share their calls to the model, so the pace is shown only once, for the slowest camera.
  const slowest = ({ cameras }) => Math.max(0, ...cameras.map((camera) => camera.interval_s));
  setText(byId("watch-pace"), state.status.watches.toSorted((a, b) => slowest(b) - slowest(a))[0]?.pace ?? "");
  if (state.site.places) {
    const names = state.site.places.filter((place) => !place.is_private).map(({ name }) => name);
    reconcile(byId("watch-place"), ["", ...names], String, (name) => new Option(name || "Anywhere", name));
    byId("watch-place").parentElement.hidden = !names.length;
  }
  const choices = [{ topic: "", name: "All" }, ...views];
  reconcile(
    byId("watch-camera"),
    choices,
    ({ topic }) => topic,
    ({ topic }) => new Option("", topic),
    (option, { name }) => {
      setText(option, name);
    },
  );
}

/** Nothing is known of a watch while there is no connection. */
export function showOffline() {
  for (const node of [...panel.children].filter((node) => node.group.status)) setBadge(node, "unknown");
}

function create({ key, condition }) {
  const older = Object.assign(makeButton("quiet", "Older alerts", () => loadAlerts(() => node.list.loadOlder())), {
    hidden: true,
  });
  const cards = make("div", "cards");
  const summary = make("summary", "", make("span", "count"), make("span", "latest"));
  const details = make("details", "", summary, make("small", "by-camera"), cards, older);
  const seen = makeButton("quiet seen", "Mark seen", () => markSeen(node));
  const node = make(
    "section",
    "watch card",
    make("header", "", make("p", "condition", condition), make("span", "badge")),
    make("p", "cause"),
    make("small", "terms"),
    make("div", "actions", make("small", "coverage"), seen, makeButton("quiet toggle", "", () => toggle(node))),
    details,
  );
  const accepts = (card) => card.kind === "alert" && keyOf(card.id, card.text) === key;
  details.ontoggle = () => startOver(node);
  return Object.assign(node, { tabIndex: -1, list: new CardList(cards, { older, newestFirst: true, accepts }) });
}

function startOver(node) {
  node.list.clear();
  if (node.querySelector("details").open) loadAlerts(() => node.list.load({ kind: "alert", id_prefix: node.group.id }));
}

function loadAlerts(load) {
  return attempt("Alerts were not loaded", async () => {
    const fault = await load();
    if (fault) throw new Error(fault);
  });
}

function describe(node, { status, alerts }) {
  setBadge(node, status ? stateOf(status) : "ended");
  setText(node.querySelector(".terms"), status ? describeTerms(status) : "");
  setText(node.querySelector(".cause"), withNames(status?.blind ?? ""));
  setText(node.querySelector(".coverage"), status ? describeCoverage(status.cameras) : "");
  setText(
    node.querySelector(".by-camera"),
    (status?.cameras ?? []).map((camera) => describeCamera(camera)).join("\n"),
  );
  setText(node.querySelector(".count"), alerts?.unread ? `${alerts.unread} unread` : "");
  setText(node.querySelector(".latest"), alerts ? describeAlert(alerts.latest) : "No alert so far");
  // While the alerts are collapsed, they have no cards. The summary then puts the latest unread trigger on the map.
  const summary = node.querySelector("summary");
  if (alerts?.unread_at && !summary.parentElement.open) {
    summary.dataset.place = JSON.stringify({
      ...alerts.unread_at,
      label: `${alerts.latest.condition} (seen from here)`,
    });
  } else delete summary.dataset.place;
  node.classList.toggle("unread", alerts?.unread > 0);
  node.querySelector(".seen").hidden = !alerts?.unread;
  const button = node.querySelector(".toggle");
  setText(button, status ? "Cancel" : "Restart");
  button.hidden = !node.lastStatus;
  button.setAttribute("aria-disabled", node.restsUntil > Date.now());
}

const stateOf = ({ off, triggered, blind }) => (off ? "off" : triggered ? "triggered" : blind ? "blind" : "watching");

function describeTerms({ for_s: seconds, hours, place, private: cause, advice }) {
  const terms = [seconds && `For ${seconds} s.`, hours && `In the hours ${hours}.`, place && `Only in ${place}.`];
  return [...terms, cause && `Off on purpose, as ${cause}.`, advice].filter(Boolean).join(" ");
}

/** Shows a watch's state. A trigger that nobody has seen comes first, whatever has happened since. */
function setBadge(node, state) {
  const badge = node.querySelector(":scope > header .badge");
  const hasMissedTrigger = node.group.alerts?.unread_triggers > 0 && state !== "triggered";
  setText(badge, hasMissedTrigger ? `triggered, now ${state}` : state);
  badge.className = `badge ${hasMissedTrigger ? "triggered" : state}`;
}

const covered = ({ coverage, coverage_over_s: seconds }) =>
  `${Math.floor(coverage * 100)}% of ${duration(seconds)} covered`;

function describeCoverage(cameras) {
  if (!cameras.length) return "No camera";
  const worst = cameras.reduce((a, b) => (b.coverage < a.coverage ? b : a));
  return `${cameras.length > 1 ? `${cameras.length} cameras` : withNames(worst.topic)}, ${covered(worst)}`;
}

function describeCamera(camera) {
  const { topic, blind, delay_s: delay, interval_s: interval } = camera;
  const state = blind ? ", blind now" : delay === null ? "" : `, verdicts after ${duration(delay)}`;
  return `${withNames(topic)}: ${covered(camera)}, every ${interval} s in motion${state}`;
}

function describeAlert({ type, frame_time: frameTime, time, camera }) {
  return `${type} ${clock(frameTime ?? time)}${camera ? `, ${withNames(camera)}` : ""}`;
}

function markUnread(node) {
  const since = Date.parse(node.group.alerts?.unread_since);
  for (const card of node.list.parent.children) card.classList.toggle("unread", Date.parse(card.card.time) >= since);
}

function markSeen(node) {
  const { id, condition, alerts } = node.group;
  node.querySelector("summary").focus();
  return attempt(
    "Not marked as seen",
    () => post("seen", JSON.stringify({ watch: id, condition, until: alerts.unread_until })),
  );
}

function toggle(node) {
  if (node.restsUntil > Date.now()) return;
  node.restsUntil = Date.now() + REST_MS;
  const { id, condition, status } = node.group;
  const { chosen_cameras: cameras, for_s, hours, place } = node.lastStatus;
  if (status) attempt("Not cancelled", () => post("cancel", id));
  else attempt("Not restarted", () => sendQuery(id, { watch: condition, cameras, for_s, hours, place }));
}

byId("watch").onsubmit = async (event) => {
  event.preventDefault();
  const input = byId("condition");
  // An empty box is no error, as the second click of a double click finds it so.
  if (!input.value) return;
  const query = { watch: input.value, cameras: byId("watch-camera").value || null };
  // These apply only while their section is expanded, so that hidden values have no effect.
  if (event.target.querySelector("details").open) {
    query.for_s = Number(byId("watch-for").value);
    query.hours = byId("watch-hours").value.trim() || null;
    query.place = byId("watch-place").value || null;
  }
  input.value = "";
  if (!(await attempt("Not watching", () => sendQuery(ownPrefix + randomId(), query)))) input.value ||= query.watch;
};
