// The dialog with a large view of one camera, in which the operator can point at a spot.

import { post } from "./api.js";
import { attach } from "./attachments.js";
import { openDialog } from "./dialogs.js";
import { byId, setText } from "./dom.js";
import { LivePicture } from "./live-picture.js";
import { showFailure, showProblem } from "./problems.js";

const INTERVAL_MS = 400;
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const ARROW_STEP = 0.025;
const dialog = byId("large-view");
const aim = byId("aim");
const image = aim.querySelector("img");
const problem = dialog.querySelector(".problem");
let view = null;

export function open(topic) {
  URL.revokeObjectURL(image.src);
  image.removeAttribute("src");
  view = { topic, name: topic, picture: new LivePicture(aim, { canPoint: true }) };
  moveSpot(0.5, 0.5);
  showProblem("", problem);
  openDialog(dialog);
}

export function update(views, isOffline) {
  if (!dialog.open) return;
  const gone = { topic: view.topic, name: view.name, age_s: null, stale: "this camera is gone" };
  const camera = views.find((camera) => camera.topic === view.topic) ?? gone;
  view.name = camera.name;
  view.picture.renew(camera, INTERVAL_MS);
  setText(byId("large-name"), `${camera.name} · ${camera.topic}`);
  setText(dialog.querySelector(".badge"), view.picture.describeAge(camera, isOffline));
  dialog.querySelector(".badge").classList.toggle("blind", aim.classList.contains("stale"));
  const cause = isOffline ? "no connection" : camera.stale ?? camera.doubt;
  setText(dialog.querySelector(".cause"), cause ?? "");
}

function moveSpot(x, y) {
  const clamp = (value) => Math.min(1, Math.max(0, value));
  view.spot = { x: clamp(x), y: clamp(y) };
  aim.style.setProperty("--x", view.spot.x);
  aim.style.setProperty("--y", view.spot.y);
}

aim.onkeydown = (event) => {
  if (!(event.key in ARROWS)) return;
  event.preventDefault();
  const [x, y] = ARROWS[event.key];
  moveSpot(view.spot.x + x * ARROW_STEP, view.spot.y + y * ARROW_STEP);
};

aim.onclick = async (event) => {
  const { topic, name, picture: { shown } } = view;
  if (!shown) return;
  const box = image.getBoundingClientRect();
  // A click from the keyboard has no position.
  if (event.detail > 0) moveSpot((event.clientX - box.left) / box.width, (event.clientY - box.top) / box.height);
  showProblem("", problem);
  const spot = { frame: shown.id, ...view.spot };
  try {
    await post("pin", shown.id);
    dialog.close();
    attach({ label: `Spot in ${name}`, file: shown.file, spot, camera: topic });
    byId("question").focus();
  } catch (error) {
    showFailure("Not marked", error, problem);
  }
};

image.onload = () => aim.style.setProperty("--aspect", image.naturalWidth / image.naturalHeight);
// A picture that is still on its way must not show up under the next camera's name.
dialog.onclose = () => dialog.open || (view.picture.isClosed = true);
