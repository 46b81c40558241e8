// Polls the node's state, and hands it to each part of the page.

import { getJson, token } from "./api.js";
import * as cameras from "./cameras.js";
import * as chat from "./chat.js";
import * as composer from "./composer.js";
import { byId, clock, showTimes, showView } from "./dom.js";
import * as header from "./header.js";
import * as largeView from "./large-view.js";
import * as map from "./map.js";
import * as notify from "./notify.js";
import { showReconnected } from "./problems.js";
import * as rounds from "./rounds.js";
import * as search from "./search.js";
import { showMostUrgent } from "./watch-order.js";
import * as watches from "./watches.js";

const INTERVAL_MS = { answering: 150, visible: 500, hidden: 1000 };
/** If no poll succeeds for this long, the page shows that it is offline. */
const SILENCE_MS = 4000;

let position = {};
let views = [];
let isPolling = false;
let lastPoll = 0;
let lastHeard = Date.now();
let lastError = null;
let today = new Date().getDate();

async function poll() {
  isPolling = true;
  lastPoll = Date.now();
  try {
    const state = await getJson("state", position);
    position = { run: state.status.run, revision: state.revision };
    lastHeard = Date.now();
    lastError = null;
    await show(state);
  } catch (error) {
    lastError = error;
  }
  isPolling = false;
}

async function show(state) {
  const groups = watches.groupsOf(state);
  views = cameras.viewsOf(state);
  document.body.classList.remove("offline");
  showReconnected();
  header.update(state, views, groups);
  cameras.showLost(state.lost_cameras);
  watches.update(state, groups, views);
  notify.update(groups);
  search.update(state);
  rounds.update(state);
  if (state.site.places) map.setSite(state.site);
  map.update(state.pose, state.status.tools.includes("get_map"));
  await chat.update(state);
  composer.update();
}

function showOffline() {
  const cause = lastError?.status === 401
    ? "This link is no longer valid. Run `lookout link` on the robot for the new one."
    : `Nothing has been heard since ${clock(lastHeard)}${lastError ? `: ${lastError.message}` : ""}. Trying again.`;
  if (!document.body.classList.contains("offline")) notify.announce("offline", "lookout has no connection", cause);
  document.body.classList.add("offline");
  header.showOffline(cause);
  watches.showOffline();
  map.update(null, false);
}

function tick() {
  const pace = document.hidden ? "hidden" : byId("stop").hidden ? "visible" : "answering";
  if (!isPolling && Math.abs(Date.now() - lastPoll) >= INTERVAL_MS[pace]) poll();
  const isOffline = Date.now() - lastHeard > SILENCE_MS;
  if (isOffline) showOffline();
  cameras.update(views, isOffline, largeView.open);
  largeView.update(views, isOffline);
  // After midnight, yesterday's times need their date.
  if (today !== new Date().getDate()) showTimes(document);
  today = new Date().getDate();
}

for (const button of document.querySelectorAll("[data-show]")) button.onclick = () => showView(button.dataset.show);
for (const button of document.querySelectorAll('[data-show="watches"]')) {
  button.addEventListener("click", () => showMostUrgent()?.focus({ preventScroll: true }));
}
for (const button of document.querySelectorAll("[data-skip-to]")) {
  button.onclick = () => byId(button.dataset.skipTo).focus();
}
document.addEventListener("posted", () => (lastPoll = 0));
document.addEventListener("visibilitychange", tick);
new Worker(`page/ticker.js?token=${token}`).onmessage = tick;
showView("chat");
tick();
