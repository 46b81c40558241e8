// The pictures of cards: thumbnails that load as they come into view, and the viewer that shows one at full size.

import { getFile } from "./api.js";
import { openDialog } from "./dialogs.js";
import { byId, make, setImage, setText } from "./dom.js";
import { showFailure, showProblem } from "./problems.js";

/** Browsers allow six requests to a host at once. Pictures take only two, to leave room for questions and polls. */
const AT_ONCE = 2;
const SMALL_SIDE = 400;
const RETRY_MS = 3000;
const WHOLE_TIME_LIMIT_MS = 60_000;

const waiting = [];
let running = 0;

/** Runs a download as soon as fewer than `AT_ONCE` others are running. */
export async function inTurn(download) {
  if (running < AT_ONCE) running += 1;
  else await new Promise((start) => waiting.push(start));
  try {
    return await download();
  } finally {
    if (waiting.length) waiting.shift()();
    else running -= 1;
  }
}

const inView = new IntersectionObserver((entries) => {
  for (const { target } of entries.filter((entry) => entry.isIntersecting)) {
    inView.unobserve(target);
    load(target);
  }
});

async function load(button) {
  try {
    const { file } = await inTurn(() => getFile(`picture/${button.dataset.digest}`, { side: SMALL_SIDE }));
    await setImage(button.querySelector("img"), file);
  } catch (error) {
    if (error.status === 404) button.replaceWith(make("p", "missing", "The picture is no longer kept."));
    else setTimeout(() => button.isConnected && inView.observe(button), RETRY_MS);
  }
}

export function loadPictures(part) {
  for (const button of part.querySelectorAll(".picture")) {
    button.onclick = () => openPicture(button.parentElement);
    inView.observe(button);
  }
}

export function releasePictures(part) {
  for (const button of part.querySelectorAll(".picture")) {
    inView.unobserve(button);
    URL.revokeObjectURL(button.querySelector("img").src);
  }
}

export async function openPicture(figure) {
  const digest = figure.querySelector(".picture")?.dataset.digest;
  const viewer = byId("viewer");
  const image = viewer.querySelector("img");
  const caption = [...figure.querySelector("figcaption").children].map((line) => line.textContent.replace(/\s+/g, " "));
  URL.revokeObjectURL(image.src);
  image.removeAttribute("src");
  viewer.dataset.digest = digest;
  setText(viewer.querySelector("p"), caption.join(" · "));
  showProblem("", viewer.querySelector(".problem"));
  openDialog(viewer);
  try {
    // Show the cached thumbnail first, as the full-size picture can take a while on a slow link.
    for (const side of [SMALL_SIDE, null]) {
      const { file } = await getFile(`picture/${digest}`, { side }, WHOLE_TIME_LIMIT_MS);
      if (viewer.dataset.digest === digest) await setImage(image, file);
    }
  } catch (error) {
    if (viewer.dataset.digest === digest) showFailure("Not loaded", error, viewer.querySelector(".problem"));
  }
}
