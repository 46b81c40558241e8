// Reaches an operator who is looking elsewhere, with a sound, a notification and the tab's title.

import { byId } from "./dom.js";

const TITLE = document.title;
const sound = byId("sound");
/** Browsers allow sound only after a click or a key, and notifications only on HTTPS or localhost. */
let audio = null;
const canNotify = isSecureContext && "Notification" in globalThis;
/** Each group's `alerts` at the last poll. It starts as `null`, so that old alerts are not announced on load. */
let alertsBefore = null;

export function update(groups) {
  for (const { key, condition, status, alerts } of alertsBefore ? groups : []) {
    const hasGrown = (count) => alerts?.[count] > (alertsBefore.get(key)?.[count] ?? 0);
    if (hasGrown("unread_triggers")) announce(key, condition, `triggered: ${alerts.latest.text}`);
    // Blindness has a tag of its own, so that its notification does not replace that of a trigger.
    else if (hasGrown("unread")) announce(`${key} blind`, condition, `blind: ${status?.blind ?? "for a while"}`);
  }
  alertsBefore = new Map(groups.map(({ key, alerts }) => [key, alerts]));
}

export function announce(tag, title, body) {
  if (sound.checked && audio) beep();
  if (!canNotify || Notification.permission !== "granted" || document.hasFocus()) return;
  try {
    new Notification(title, { tag, body, renotify: true }).onclick = () => focus();
  } catch {
    // Chrome on Android allows notifications only from a service worker. The sound and the tab's title still work.
  }
}

/** Puts a count of unread alerts, or a warning, before the tab's title. Zero shows nothing. */
export function showInTitle(notice) {
  document.title = notice ? `(${notice}) ${TITLE}` : TITLE;
}

function beep() {
  const tone = new OscillatorNode(audio, { frequency: 880 });
  const volume = new GainNode(audio, { gain: 0.2 });
  volume.gain.setTargetAtTime(0, audio.currentTime + 0.2, 0.08);
  tone.connect(volume).connect(audio.destination);
  tone.start();
  tone.stop(audio.currentTime + 0.7);
}

for (const gesture of ["click", "keydown"]) document.addEventListener(gesture, () => (audio ??= new AudioContext()));
sound.checked = localStorage.sound !== "false";
sound.onchange = () => (localStorage.sound = sound.checked);
byId("notify").hidden = !canNotify || Notification.permission !== "default";
byId("notify").onclick = async () => {
  byId("notify").hidden = (await Notification.requestPermission()) !== "default";
  sound.focus();
};
