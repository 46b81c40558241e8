// Keeps the watches that need attention at the top of their list, without moving a button from under a finger.

import { byId } from "./dom.js";

/** The list is not reordered for this long after the operator's last input in it. */
const STILL_MS = 10_000;
/** A new trigger waits only this long. */
const STILL_FOR_TRIGGER_MS = 1500;
const list = byId("watches");
/** On a touch screen, `:hover` stays on whatever was tapped last, so it means nothing there. */
const canHover = matchMedia("(hover: hover)");
let lastInput = 0;
/** The watches that had an unread trigger when the list was last sorted. */
let withTrigger = [];

const hasUnreadTrigger = ({ group }) => group.alerts?.unread_triggers > 0;

/** Sorts the list, unless the operator is using it. Call it after each poll. */
export function update() {
  const stillFor = Date.now() - lastInput;
  const hasNewTrigger = [...list.children].some((node) => hasUnreadTrigger(node) && !withTrigger.includes(node));
  const isPointedAt = canHover.matches && list.matches(":hover");
  if (hasNewTrigger && stillFor > STILL_FOR_TRIGGER_MS) showMostUrgent();
  else if (stillFor > STILL_MS && !isPointedAt) sort();
}

/** Sorts the list now, and scrolls to its first watch. It returns that watch's element, if there is one. */
export function showMostUrgent() {
  sort();
  list.firstElementChild?.scrollIntoView({ block: "nearest" });
  return list.firstElementChild;
}

function sort() {
  const triggerTime = (node) => (hasUnreadTrigger(node) ? Date.parse(node.group.alerts.latest.time) : 0);
  const sorted = [...list.children].sort((a, b) => triggerTime(b) - triggerTime(a) || rank(a.group) - rank(b.group));
  withTrigger = sorted.filter(hasUnreadTrigger);
  if (sorted.every((node, index) => node === list.children[index])) return;
  const focused = document.activeElement;
  list.append(...sorted);
  focused.focus({ preventScroll: true });
}

/** The order among the watches that have no unread trigger. */
function rank({ status, alerts }) {
  if (status?.triggered) return 0;
  if (alerts?.unread) return 1;
  if (status?.blind) return 2;
  return status ? 3 : 4;
}

for (const input of ["pointerdown", "keydown", "wheel", "touchmove"]) {
  list.addEventListener(input, () => (lastInput = Date.now()), { passive: true });
}
