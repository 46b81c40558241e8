// A camera's picture that refreshes itself. The age shown is that of the picture on screen, which on a slow link is
// older than the camera's newest frame.

import { getFile } from "./api.js";
import { duration, setImage } from "./dom.js";
import { inTurn } from "./pictures.js";

/** A picture is marked as stale once its age exceeds two of the camera's frame intervals by this much. */
const TOLERANCE_S = 4;

export class LivePicture {
  /** The picture in view: its `file`, its `id` on the node, and when it was `taken` on this browser's clock. */
  shown = null;
  #isLoading = false;
  #requested = 0;

  /** `frame` is the element around the image. With `canPoint`, the node holds each frame for pointing. */
  constructor(frame, { canPoint = false } = {}) {
    Object.assign(this, { frame, canPoint });
  }

  /** Fetches the next picture if it is in view, and the last was requested at least `intervalMs` ago. */
  async renew(camera, intervalMs) {
    const { top, bottom, width } = this.frame.getBoundingClientRect();
    const isInView = !document.hidden && width > 0 && bottom > 0 && top < innerHeight;
    // A stale camera has no new frame. With `canPoint` we fetch it anyway, so that the node keeps holding it.
    const hasNews = !camera.isWithheld && camera.age_s !== null && (!camera.stale || !this.shown || this.canPoint);
    if (!isInView || !hasNews || this.#isLoading || Math.abs(Date.now() - this.#requested) < intervalMs) return;
    this.#isLoading = true;
    const query = { topic: camera.topic, side: Math.round(width * Math.min(devicePixelRatio, 2)), hold: this.canPoint };
    try {
      await inTurn(() => this.#load(query));
    } catch {
      // No message is needed: the age of the picture on screen keeps growing, until it is marked as stale.
    }
    this.#isLoading = false;
  }

  async #load(query) {
    this.#requested = Date.now();
    const { file, headers } = await getFile("camera", query);
    const taken = this.#requested - headers.get("frame-age-s") * 1000;
    if (!this.frame.isConnected || this.isClosed) return;
    await setImage(this.frame.querySelector("img"), file);
    this.shown = { file, id: headers.get("frame-id"), taken };
  }

  /** Marks the picture if it is stale, and returns its age in words. */
  describeAge(camera, isOffline) {
    this.frame.classList.toggle("withheld", Boolean(camera.isWithheld));
    if (camera.isWithheld) {
      this.shown = null;
      this.frame.querySelector("img").removeAttribute("src");
      this.frame.classList.remove("stale");
      return "off on purpose";
    }
    const seconds = this.shown && Math.max(0, Date.now() - this.shown.taken) / 1000;
    const isStale = isOffline || Boolean(camera.stale) || seconds > TOLERANCE_S + 2 / (camera.rate_hz ?? 1);
    this.frame.classList.toggle("stale", isStale);
    if (this.shown) return `${duration(seconds)} old`;
    return camera.age_s === null ? "no frame" : "loading";
  }
}
