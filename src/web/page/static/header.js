// What an operator must know at a glance: is the robot seeing, has anything triggered, and is this page current.

import { randomId, sendQuery } from "./api.js";
import { byId, onSingleClick, setText, showLines } from "./dom.js";
import { showInTitle } from "./notify.js";
import { attempt } from "./problems.js";

function setPill(id, text, tone = "") {
  setText(byId(id), text);
  Object.assign(byId(id), { className: `pill ${tone}`, title: text });
}

const count = (items, test) => items.filter(test).length;

export function update({ status, lost_cameras: lost, is_paused: isPaused }, views, groups) {
  const dead = views.filter((camera) => camera.stale);
  if (status.unlocated) setPill("seeing", "No pictures: position unknown", "bad");
  else if (status.private) setPill("seeing", isPaused ? "Paused" : "Private place", "idle");
  else if (!views.length) setPill("seeing", "No camera", "bad");
  else if (dead.length === 1) setPill("seeing", `${dead[0].name} is stale`, "bad");
  else if (dead.length) setPill("seeing", `${dead.length} of ${views.length} stale`, "bad");
  else if (lost.length) setPill("seeing", `${views.length} live, ${lost.length} gone`, "bad");
  else if (views.some((camera) => camera.doubt)) setPill("seeing", "A camera is in doubt", "warn");
  else setPill("seeing", views.length > 1 ? `${views.length} cameras live` : "Camera live");

  setText(byId("pause"), isPaused ? "Resume" : "Pause");
  byId("pause").hidden = false;
  onSingleClick(byId("pause"), () => {
    attempt(isPaused ? "Not resumed" : "Not paused", () => sendQuery(randomId(), { pause: !isPaused }));
  });

  const unread = groups.reduce((sum, group) => sum + (group.alerts?.unread ?? 0), 0);
  const counts = {
    // This comes first, as a narrow screen cuts off the end. A trigger counts until it has both cleared and been seen.
    triggered: count(groups, ({ status, alerts }) => (status?.triggered && !status.off) || alerts?.unread_triggers),
    unread,
    blind: count(status.watches, (watch) => watch.blind),
  };
  const news = Object.entries(counts).filter(([, number]) => number).map(([what, number]) => `${number} ${what}`);
  if (news.length) setPill("triggered", news.join(", "), "warn");
  else if (status.watches.length && status.watches.every((watch) => watch.off)) {
    setPill("triggered", "Watches off", "idle");
  } else if (status.watches.length) setPill("triggered", "Nothing triggered");
  else setPill("triggered", "No watch", "idle");

  const waiting = status.waiting ? `, ${status.waiting} waiting` : "";
  if (status.model.fault) setPill("health", "Model failing", "bad");
  else setPill("health", `Connected${waiting}`);
  byId("health").title = status.model.name;

  const { doubt, model, journal, memory, watch_faults: watchFaults, limits } = status;
  showLines(byId("faults"), [
    status.unlocated && `No picture is taken, as ${status.private}.`,
    doubt,
    model.fault,
    journal?.fault,
    journal?.note,
    memory?.fault,
    ...watchFaults,
    ...limits,
  ]);
  showInTitle(unread);
}

export function showOffline(cause) {
  setPill("seeing", "Cameras unknown", "idle");
  setPill("triggered", "Alerts unknown", "idle");
  setPill("health", "No connection", "bad");
  showLines(byId("faults"), [cause]);
  showInTitle("no connection");
}
