// Small helpers for the document. Text from operators and models only ever becomes text nodes here.

export const byId = (id) => document.getElementById(id);

export function make(tag, className, ...children) {
  const node = Object.assign(document.createElement(tag), { className });
  node.append(...children);
  return node;
}

export function makeButton(className, label, onclick) {
  return Object.assign(make("button", className, label), { type: "button", onclick });
}

/** Has a button that toggles something ignore the second click of a double click, which would undo the first. */
export function onSingleClick(button, action) {
  button.onclick = (event) => {
    if (event.detail < 2) action();
  };
}

/** Sets the text only if it differs. That keeps a selection, and stops a screen reader from announcing it again. */
export function setText(node, text) {
  if (node.textContent !== text) node.textContent = text;
}

/** Gives `parent` one child per item. Children are reused, to avoid flicker and lost clicks. New ones go last. */
export function reconcile(parent, items, keyOf, create, update = () => {}) {
  const old = new Map([...parent.children].map((child) => [child.dataset.key, child]));
  for (const item of items) {
    const node = old.get(keyOf(item)) ?? parent.appendChild(create(item));
    node.dataset.key = keyOf(item);
    old.delete(node.dataset.key);
    update(node, item);
  }
  old.forEach((node) => node.remove());
}

export function showLines(list, lines) {
  reconcile(list, [...new Set(lines.filter(Boolean))], String, (line) => make("li", "", line));
}

/** Shows a file in an image element, waits until it is decoded, and frees the previous one. */
export async function setImage(image, file) {
  const old = image.src;
  image.src = URL.createObjectURL(file);
  await image.decode().catch(() => {});
  URL.revokeObjectURL(old);
}

/** A time in the browser's zone, with its date unless that is today's. */
export function clock(time) {
  const date = new Date(time);
  const isToday = date.toDateString() === new Date().toDateString();
  return date.toLocaleString([], { timeStyle: "medium", dateStyle: isToday ? undefined : "short" });
}

export function showTimes(root) {
  root.querySelectorAll("time").forEach((time) => setText(time, clock(time.dateTime)));
}

export function duration(seconds) {
  if (seconds < 10) return `${seconds.toFixed(1)} s`;
  if (seconds < 120) return `${Math.round(seconds)} s`;
  return seconds < 7200 ? `${Math.round(seconds / 60)} min` : `${Math.round(seconds / 3600)} h`;
}

/** On a phone, one view is shown at a time. Larger screens always show the cameras and the watches. */
export function showView(view) {
  document.body.dataset.view = view;
  for (const button of byId("views").children) {
    const standsFor = button.dataset.show === "chat" &&
      !byId("views").querySelector(`[data-show="${view}"]`).offsetParent;
    button.setAttribute("aria-current", button.dataset.show === view || standsFor);
  }
}
