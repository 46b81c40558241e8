// The question box, with its photos and its spot. What fails to be sent stays in it.

import { ownPrefix, randomId, sendQuery } from "./api.js";
import { conversation, expectOwnCard } from "./chat.js";
import { attempt, byId, make, makeButton, setImage, showView } from "./dom.js";

const MAX_PHOTO_BYTES = 23 << 20;
const input = byId("question");
/** By its button. Each is a `photo`, or a `spot` in a frame of a `camera`. */
const attachments = new Map();
let isSending = false;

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
  try {
    await sendQuery(ownPrefix + randomId(), { text, conversation: conversation(), images, cameras: camera }, spot);
  } catch (error) {
    setDraft(`${typed} ${input.value}`.trim());
    throw error;
  }
  sent.forEach(([button]) => attachments.has(button) && detach(button));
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
