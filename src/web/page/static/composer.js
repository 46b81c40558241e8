// The question box. What is in it is a draft: the `typed` text and the `attachments`.
//
// Asking empties the box at once. If the question then fails to arrive, its draft comes back.

import { ownPrefix, randomId, sendQuery } from "./api.js";
import { attach, attached, detachAll } from "./attachments.js";
import { conversation, expectOwnCard, findCard } from "./chat.js";
import { byId, setText, showView } from "./dom.js";
import { attempt, showProblem } from "./problems.js";

const MAX_PHOTO_BYTES = 23 << 20;
/** The browser finishes sending a small question even after a reload. We wait this long for that question's card. */
const ARRIVAL_MS = 3000;
const input = byId("question");
/** The drafts of running questions that have attachments, by id. The node may yet refuse a photo that it has got. */
const running = new Map();
/** The `AbortController` of the upload of photos, while there is one. */
let upload = null;
let isLeaving = false;
/** A question that was still on its way when the page was reloaded. */
let unsent = JSON.parse(sessionStorage.sending ?? null);
/** The last question whose sending failed. A node that was only paused may still answer it. */
let failed = null;

const photosOf = ({ attachments }) => attachments.filter(({ spot }) => !spot).map(({ file }) => file);

async function ask() {
  const draft = { typed: input.value.trim(), attachments: attached() };
  if (!draft.typed && !draft.attachments.length) throw new Error("the question is empty");
  if (photosOf(draft).reduce((bytes, photo) => bytes + photo.size, 0) > MAX_PHOTO_BYTES) {
    throw new Error(`the photos are past the limit of ${MAX_PHOTO_BYTES >> 20} MiB`);
  }
  const id = ownPrefix + randomId();
  sessionStorage.sending = JSON.stringify({ id, typed: draft.typed });
  emptyBox();
  showView("chat");
  expectOwnCard();
  try {
    await send(id, draft);
    if (draft.attachments.length) running.set(id, draft);
  } catch (error) {
    if (!isLeaving) putBack(draft);
    failed = { id, ...draft };
    throw error;
  } finally {
    if (!isLeaving) sessionStorage.removeItem("sending");
  }
}

async function send(id, draft) {
  const { spot, camera } = draft.attachments.find((attachment) => attachment.spot) ?? {};
  const query = { text: draft.typed || "What is this?", conversation: conversation(), cameras: camera };
  const photos = photosOf(draft);
  if (!photos.length) return sendQuery(id, query, spot);
  setUpload(new AbortController());
  try {
    const images = await Promise.all(photos.map(dataUrl));
    await sendQuery(id, { ...query, images }, spot, { signal: upload.signal, onProgress: showProgress });
  } finally {
    setUpload(null);
  }
}

function dataUrl(file) {
  return new Promise((resolve, reject) => {
    const reader = Object.assign(new FileReader(), {
      onload: () => resolve(reader.result),
      onerror: () => reject(reader.error),
    });
    reader.readAsDataURL(file);
  });
}

function setUpload(controller) {
  upload = controller;
  showProgress(0);
  if (byId("upload").contains(document.activeElement)) input.focus();
  byId("upload").hidden = !upload;
  byId("send").setAttribute("aria-disabled", Boolean(upload));
}

function showProgress(share) {
  byId("upload").querySelector("progress").value = share;
  setText(byId("upload").querySelector("span"), `Sending ${Math.floor(share * 100)}%`);
}

/** Compares what was sent with the cards that have come. Call it after each poll. */
export function update() {
  recoverUnsent();
  recoverRefused();
  noticeLateArrival();
}

/** Puts a question that a reload interrupted back in the box, unless its card shows that it arrived. */
function recoverUnsent() {
  if (!unsent) return;
  const hasArrived = Boolean(findCard(unsent.id));
  if (!hasArrived && performance.now() < ARRIVAL_MS) return;
  if (!hasArrived) {
    putBack({ typed: unsent.typed, attachments: [] });
    showProblem("Not sent: the page was reloaded first. Attach any photo or spot again.");
  }
  unsent = null;
  sessionStorage.removeItem("sending");
}

/** Puts back a question that has ended without an answer, so that its attachments need not be found again. */
function recoverRefused() {
  for (const [id, draft] of running) {
    const node = findCard(id);
    if (!node || node.card.is_open) continue;
    running.delete(id);
    if (node.matches(".answered")) continue;
    putBack(draft);
    showProblem("Not answered: its card says why. The question and its attachments are back in the box.");
  }
}

/** Checks whether a question that seemed not to be sent has reached the node after all. */
function noticeLateArrival() {
  const node = failed && findCard(failed.id);
  if (!node || node.card.is_open) return;
  const isUnchanged = input.value === failed.typed && attached().every((each) => failed.attachments.includes(each));
  if (node.matches(".answered") && isUnchanged) emptyBox();
  showProblem("That question reached the node after all. Its card shows how it ended.");
  failed = null;
}

/** Adds a draft to whatever the operator has put in the box since. */
function putBack({ typed, attachments }) {
  setTyped(`${typed} ${input.value}`.trim());
  const newer = attached();
  detachAll();
  [...attachments, ...newer].forEach(attach);
}

function emptyBox() {
  setTyped("");
  detachAll();
}

function setTyped(text) {
  sessionStorage.draft = input.value = text;
}

byId("ask").onsubmit = (event) => {
  event.preventDefault();
  // An empty box is no error, as the second click of a double click finds it so.
  const isEmpty = !input.value && !attached().length;
  // A follow-up must wait for an upload, or it would arrive before the question that it follows.
  if (!isEmpty && !upload) attempt("Not sent", ask);
};
byId("stop-upload").onclick = () => upload.abort(new Error("you stopped it"));
// Leaving the page makes running requests fail, though a small one still arrives. `ask` must not restore its draft.
addEventListener("beforeunload", () => (isLeaving = true));
addEventListener("pageshow", () => (isLeaving = false));
input.oninput = () => (sessionStorage.draft = input.value);
input.value = sessionStorage.draft ?? "";
// On a phone, focus would bring up a keyboard over the page.
if (matchMedia("(pointer: fine)").matches) input.focus();
