// The question box, with its photos and its spot. A question that cannot be sent stays in the box.

import { ownPrefix, randomId, sendQuery } from "./api.js";
import { conversation, expectOwnCard, findCard } from "./chat.js";
import { attempt, byId, make, makeButton, setImage, setText, showView } from "./dom.js";

const MAX_PHOTO_BYTES = 23 << 20;
/** The browser finishes sending a small question even after a reload. We wait this long for that question's card. */
const ARRIVAL_MS = 3000;
const input = byId("question");
/** The attachments, keyed by their buttons. Each is a `photo`, or a `spot` in a frame of a `camera`. */
const attachments = new Map();
let isSending = false;
let isLeaving = false;
/** A question that was still on its way when the page was reloaded. */
let unsent = JSON.parse(sessionStorage.sending ?? null);
/** The last question whose sending failed. A node that was only paused may still answer it. */
let failed = null;

function attach(attachment, label, file) {
  const preview = make("span", "frame", new Image());
  const button = makeButton("", preview, () => {
    detach(button);
    input.focus();
  });
  button.append(`${label} ✕`);
  button.setAttribute("aria-label", `Remove ${label}`);
  setImage(preview.firstChild, file);
  attachments.set(byId("attachments").appendChild(button), attachment);
  input.focus();
  return preview;
}

function detach(button) {
  URL.revokeObjectURL(button.querySelector("img").src);
  attachments.delete(button);
  button.remove();
}

export function attachSpot(spot, camera, name, file) {
  attachments.forEach((attachment, button) => attachment.spot && detach(button));
  const ring = attach({ spot, camera }, `Spot in ${name}`, file).appendChild(make("span", "ring"));
  ring.style.setProperty("--x", spot.x);
  ring.style.setProperty("--y", spot.y);
}

function attachPhotos(files) {
  for (const photo of files) attach({ photo }, photo.name, photo);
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

async function send() {
  const sent = [...attachments];
  const { spot, camera } = sent.map(([, attachment]) => attachment).find((attachment) => attachment.spot) ?? {};
  const photos = sent.flatMap(([, { photo }]) => photo ?? []);
  const typed = input.value;
  const text = typed.trim() || (sent.length ? "What is this?" : "");
  if (!text) throw new Error("the question is empty");
  if (photos.reduce((bytes, photo) => bytes + photo.size, 0) > MAX_PHOTO_BYTES) {
    throw new Error(`the photos are past the limit of ${MAX_PHOTO_BYTES >> 20} MiB`);
  }
  const images = await Promise.all(photos.map(dataUrl));
  setDraft("");
  showView("chat");
  expectOwnCard();
  const id = ownPrefix + randomId();
  sessionStorage.sending = JSON.stringify({ id, text });
  try {
    await sendQuery(id, { text, conversation: conversation(), images, cameras: camera }, spot);
  } catch (error) {
    if (!isLeaving) setDraft(`${typed} ${input.value}`.trim());
    failed = { id, typed };
    throw error;
  } finally {
    if (!isLeaving) sessionStorage.removeItem("sending");
  }
  sent.forEach(([button]) => attachments.has(button) && detach(button));
}

/** Checks whether a question that seemed not to be sent has reached the node after all. Call it after each poll. */
export function update() {
  recoverUnsent();
  const card = failed && findCard(failed.id);
  if (!card || card.card.is_open) return;
  if (card.matches(".answered") && input.value === failed.typed.trim()) setDraft("");
  setText(byId("problem"), "That question reached the node after all. Its card shows how it ended.");
  failed = null;
}

/** Puts a question that a reload interrupted back in the box, unless its card shows that it arrived. */
function recoverUnsent() {
  if (!unsent) return;
  const hasArrived = Boolean(findCard(unsent.id));
  if (!hasArrived && performance.now() < ARRIVAL_MS) return;
  if (!hasArrived) {
    setDraft(`${unsent.text} ${input.value}`.trim());
    setText(byId("problem"), "Not sent: the page was reloaded first. Attach any photo or spot again.");
  }
  unsent = null;
  sessionStorage.removeItem("sending");
}

function setDraft(text) {
  sessionStorage.draft = input.value = text;
}

byId("ask").onsubmit = async (event) => {
  event.preventDefault();
  // While photos are on their way, a second press would send them again.
  if (isSending && (attachments.size || !input.value)) return;
  isSending = true;
  byId("send").textContent = "Sending";
  await attempt("Not sent", send);
  byId("send").textContent = "Ask";
  isSending = false;
};
// Leaving the page makes running requests fail, though a small one still arrives. `send` must not restore its draft.
addEventListener("beforeunload", () => (isLeaving = true));
addEventListener("pageshow", () => (isLeaving = false));
byId("attach").onclick = () => byId("photo").click();
byId("photo").onchange = () => {
  attachPhotos(byId("photo").files);
  byId("photo").value = "";
};
input.onpaste = (event) => attachPhotos(event.clipboardData.files);
input.oninput = () => (sessionStorage.draft = input.value);
input.value = sessionStorage.draft ?? "";
// On a phone, focus would bring up a keyboard over the page.
if (matchMedia("(pointer: fine)").matches) input.focus();
