// Draws the robot on its map, with a dot for each place that a card in the page has marked or found.

import { getJson } from "./api.js";
import { byId, reconcile, setText, showView } from "./dom.js";
import { openPicture } from "./pictures.js";

const SVG = "http://www.w3.org/2000/svg";
const RELOAD_MS = 60_000;
const MAX_PLACES = 30;
const LEAST_EXTENT_M = 6;
let map = null;
let site = { frame: null, places: [] };
let requested = -Infinity;

async function reload() {
  if (document.hidden || performance.now() - requested < RELOAD_MS) return;
  requested = performance.now();
  // Without a map, the robot and the places are still shown.
  map = await getJson("map").catch((error) => (error.status === 404 ? null : map));
  if (!map) return;
  const attributes = { href: map.source, width: map.width, height: map.height };
  Object.entries(attributes).forEach(([name, value]) => byId("map-picture").setAttribute(name, value));
  byId("map-plane").setAttribute("transform", `scale(1 -1) translate(${map.x} ${map.y}) rotate(${map.yaw_deg})`);
}

/** Draws the named places of the site file. */
export function setSite(given) {
  site = given;
  const shape = ({ name, points, x, y, is_private: isPrivate, is_spot: isSpot }) => {
    const group = createShape("g", { class: isPrivate ? "private" : "" });
    group.append(createShape("polygon", { points }), createShape("text", { x, y, dy: isSpot ? "-.3em" : "1.1em" }));
    group.lastChild.textContent = name;
    return group;
  };
  byId("map-areas").replaceChildren(...site.places.map(shape));
}

function createShape(tag, attributes) {
  const shape = document.createElementNS(SVG, tag);
  Object.entries(attributes).forEach(([name, value]) => shape.setAttribute(name, value));
  return shape;
}

/** Redraws the map. `pose` is `null` if it is unknown. Each y is negated, because SVG's y axis points down. */
export function update(pose, hasMap) {
  if (hasMap) reload();
  const frame = pose?.frame ?? map?.frame;
  byId("map-panel").hidden = !frame;
  if (!frame) return;
  const all = placesIn(frame);
  const places = all.slice(-MAX_PLACES);
  const showsMap = map?.frame === frame;
  const showsSite = site.frame === frame;
  const outlines = showsSite ? [...byId("map-areas").querySelectorAll("polygon")] : [];
  const areas = outlines.flatMap(({ points }) => [...points].map(({ x, y }) => ({ x, y: -y })));
  const points = [...places, ...areas, ...(pose ? [pose] : []), ...(showsMap ? corners(map) : [])];
  const [xs, ys] = [points.map(({ x }) => x), points.map(({ y }) => -y)];
  const span = (values) => {
    const extent = Math.max(LEAST_EXTENT_M, (Math.max(...values) - Math.min(...values)) * 1.08);
    return [(Math.max(...values) + Math.min(...values) - extent) / 2, extent];
  };
  const [[left, width], [top, height]] = [span(xs), span(ys)];
  byId("map").setAttribute("viewBox", `${left} ${top} ${width} ${height}`);
  const metresPerPixel = Math.max(width / (byId("map").clientWidth || 1), height / (byId("map").clientHeight || 1));

  byId("map-plane").style.display = showsMap ? "" : "none";
  byId("map-areas").style.display = showsSite ? "" : "none";
  byId("map-areas").setAttribute("font-size", metresPerPixel * 10);
  byId("map-robot").style.display = pose ? "" : "none";
  if (pose) {
    byId("map-robot").setAttribute(
      "transform",
      `translate(${pose.x} ${-pose.y}) rotate(${-pose.yaw_deg}) scale(${metresPerPixel * 9})`,
    );
  }
  reconcile(byId("map-places"), places, ({ key }) => key, createDot, (dot, place) => {
    dot.setAttribute("r", metresPerPixel * 5.5);
    dot.classList.toggle("unconfirmed", Boolean(place.is_unconfirmed));
    dot.source = place.source;
  });
  const where = pose
    ? `Robot at ${pose.x.toFixed(1)}, ${pose.y.toFixed(1)} m in ${frame}.`
    : "The robot's place is unknown.";
  const dots = places.some((place) => !place.is_unconfirmed) ? " Dots: found there, or from there." : "";
  const rings = places.some((place) => place.is_unconfirmed) ? " Rings: search results, not confirmed." : "";
  const limit = all.length > MAX_PLACES ? ` Only the latest ${MAX_PLACES} are drawn.` : "";
  setText(byId("map-caption"), where + dots + rings + limit);
}

/** The places in this coordinate frame that the page's cards refer to, oldest first. */
function placesIn(frame) {
  const place = (source) => {
    const place = JSON.parse(source.dataset.place);
    return { ...place, key: `${place.x} ${place.y} ${place.label}`, source };
  };
  const time = ({ source }) => Date.parse(source.closest("article")?.card.time) || Date.now();
  const places = [...document.querySelectorAll("[data-place]")].map(place).filter((place) => place.frame === frame);
  return [...new Map(places.map((place) => [place.key, place])).values()].sort((a, b) => time(a) - time(b));
}

/** Opens what a dot stands for: a picture, or a watch whose alerts are collapsed. */
function open(source) {
  if (source.matches("figure")) return openPicture(source);
  showView("watches");
  source.parentElement.open = true;
  source.focus();
}

function corners({ x, y, width, height, yaw_deg: yaw }) {
  const placed = new DOMMatrix().translate(x, y).rotate(yaw);
  return [[0, 0], [width, 0], [0, height], [width, height]].map(([x, y]) => placed.transformPoint({ x, y }));
}

function createDot({ x, y, label }) {
  const dot = createShape("circle", { cx: x, cy: -y, tabindex: 0, role: "button" });
  dot.appendChild(document.createElementNS(SVG, "title")).textContent = label;
  dot.onclick = () => open(dot.source);
  dot.onkeydown = (event) => {
    if (event.key !== "Enter") return;
    event.preventDefault();
    dot.onclick();
  };
  return dot;
}
