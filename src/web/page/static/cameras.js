// The grid of cameras.

import { post } from "./api.js";
import { attempt, byId, clock, make, makeButton, reconcile, setText, showLines } from "./dom.js";
import { LivePicture } from "./live-picture.js";

const INTERVAL_MS = 900;
/** Parts of a topic's name that most cameras share, and that are therefore useless as a camera's name. */
const COMMON_WORDS = /^(image.*|color|rgb|compressed.*|ffmpeg|foxglove|raw)$/;

/** The cameras that questions are about. Each gets a `name`: where it faces, or else the end of its topic. */
export function viewsOf(status) {
  const views = status.cameras.filter((camera) => camera.is_view);
  const nameOf = ({ topic, facing }) => {
    const short = topic.split("/").findLast((word) => word && !COMMON_WORDS.test(word)) ?? topic;
    if (!facing) return short;
    const direction = facing[0].toUpperCase() + facing.slice(1);
    return views.filter((other) => other.facing === facing).length > 1 ? `${direction} (${short})` : direction;
  };
  const names = views.map(nameOf);
  const isShared = (name) => names.indexOf(name) !== names.lastIndexOf(name);
  return views.map((camera, index) => ({
    ...camera,
    name: isShared(names[index]) ? camera.topic : names[index],
    isWithheld: Boolean(status.private),
  }));
}

/** Text from the node, with each camera's name in the place of its topic. */
export function withNames(text, views) {
  const nameOf = (topic) => views.find((camera) => camera.topic === topic)?.name ?? topic;
  return text.replace(/(?:camera )?(\/[\w/]+)/g, (whole, topic) => (nameOf(topic) === topic ? whole : nameOf(topic)));
}

const faultsOf = (camera) => (camera.isWithheld ? [] : [camera.stale, camera.doubt]);

export function update(views, isOffline, onOpen) {
  const create = ({ topic }) => {
    const tile = makeButton("camera frame", Object.assign(new Image(), { alt: "" }), () => onOpen(topic));
    tile.append(make("span", "name"), make("span", "age"));
    return Object.assign(tile, { title: topic, picture: new LivePicture(tile, { intervalMs: INTERVAL_MS }) });
  };
  reconcile(byId("cameras"), views, (camera) => camera.topic, create, (tile, camera) => {
    if (!isOffline && !byId("large-view").open) tile.picture.renew(camera);
    setText(tile.querySelector(".name"), camera.name);
    setText(tile.querySelector(".age"), tile.picture.describeAge(camera, isOffline));
  });
  showLines(byId("camera-faults"), isOffline ? [] : views.flatMap(faultsOf));
}

export function showLost(cameras) {
  reconcile(byId("lost-cameras"), cameras, ({ topic }) => topic, ({ topic, facing, time }) => {
    const dismiss = makeButton("quiet", "Dismiss", () => attempt("Not dismissed", () => post("forget-camera", topic)));
    return make("li", "", `camera ${topic}${facing ? ` (${facing})` : ""} is gone since ${clock(time)}`, dismiss);
  });
}
