// The grid of cameras.

import { post } from "./api.js";
import { nameOf, remember } from "./camera-names.js";
import { byId, clock, make, makeButton, reconcile, setText, showLines } from "./dom.js";
import { LivePicture } from "./live-picture.js";
import { attempt } from "./problems.js";

const INTERVAL_MS = 900;
/** Behind the large view, the tiles leave most of the link to it. They are renewed just often enough to stay fresh. */
const INTERVAL_BEHIND_MS = 2000;

/** The cameras that questions are about, each with its `name`. */
export function viewsOf({ status, lost_cameras: lost }) {
  const views = status.cameras.filter((camera) => camera.is_view);
  remember([...lost, ...views]);
  return views.map((camera) => ({ ...camera, name: nameOf(camera.topic), isWithheld: Boolean(status.private) }));
}

const faultsOf = (camera) => (camera.isWithheld ? [] : [camera.stale, camera.doubt]);

export function update(views, isOffline, onOpen) {
  const create = ({ topic }) => {
    const tile = makeButton("camera frame", Object.assign(new Image(), { alt: "" }), () => onOpen(topic));
    tile.append(make("span", "name"), make("span", "age"));
    return Object.assign(tile, { title: topic, picture: new LivePicture(tile) });
  };
  reconcile(byId("cameras"), views, (camera) => camera.topic, create, (tile, camera) => {
    if (!isOffline) tile.picture.renew(camera, byId("large-view").open ? INTERVAL_BEHIND_MS : INTERVAL_MS);
    setText(tile.querySelector(".name"), camera.name);
    setText(tile.querySelector(".age"), tile.picture.describeAge(camera, isOffline));
  });
  showLines(byId("camera-faults"), isOffline ? [] : views.flatMap(faultsOf));
}

export function showLost(cameras) {
  reconcile(byId("lost-cameras"), cameras, ({ topic }) => topic, ({ topic, time }) => {
    const dismiss = makeButton("quiet", "Dismiss", () => attempt("Not dismissed", () => post("forget-camera", topic)));
    return make("li", "", `${nameOf(topic)} (${topic}) is gone since ${clock(time)}`, dismiss);
  });
}
