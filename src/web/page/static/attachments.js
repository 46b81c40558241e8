// The photos and the spot that wait to go with the next question.
//
// An attachment has a `label` and the `file` of its picture. A spot also has its `spot` in a frame of a `camera`.

import { byId, make, makeButton, setImage } from "./dom.js";
import { showProblem } from "./problems.js";

const tray = byId("attachments");
const input = byId("question");

export const attached = () => [...tray.children].map((button) => button.attachment);

/** Adds an attachment. A question can have only one spot, so a new one replaces the old. */
export function attach(attachment) {
  const { label, file, spot } = attachment;
  const preview = make("span", "frame", new Image());
  setImage(preview.firstChild, file);
  if (spot) {
    [...tray.children].filter((button) => button.attachment.spot).forEach(detach);
    const ring = preview.appendChild(make("span", "ring"));
    ring.style.setProperty("--x", spot.x);
    ring.style.setProperty("--y", spot.y);
  }
  const button = makeButton("", preview, () => {
    detach(button);
    input.focus();
  });
  button.append(make("span", "label", label), "✕");
  button.setAttribute("aria-label", `Remove ${label}`);
  tray.append(Object.assign(button, { attachment }));
  storeLabels();
}

export function detachAll() {
  [...tray.children].forEach(detach);
}

function detach(button) {
  URL.revokeObjectURL(button.querySelector("img").src);
  button.remove();
  storeLabels();
}

/** The files are too large to keep over a reload. We keep their labels, to say what must be attached again. */
function storeLabels() {
  sessionStorage.attached = attached().map(({ label }) => label).join(", ");
}

function attachPhotos(files) {
  for (const file of files) attach({ label: file.name, file });
  input.focus();
}

byId("attach").onclick = () => byId("photo").click();
byId("photo").onchange = () => {
  attachPhotos(byId("photo").files);
  byId("photo").value = "";
};
input.onpaste = (event) => attachPhotos(event.clipboardData.files);
if (sessionStorage.attached) showProblem(`The page was reloaded. Attach again: ${sessionStorage.attached}.`);
storeLabels();
