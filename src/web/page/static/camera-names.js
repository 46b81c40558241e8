// Gives each camera a short name: where it faces, or else the telling parts of its topic.

/** Parts of a topic that most cameras share, and that therefore do not tell them apart. */
const COMMON_PART = /^(image.*|camera|color|rgb|compressed.*|ffmpeg|foxglove|raw)$/;
/** The node's namespace, with a slash at each end. */
const NAMESPACE = document.body.dataset.node.replace(/[^/]*$/, "");
/** Every camera that this page has heard of, by topic. None is removed, so a camera that leaves renames no other. */
const known = new Map();

/** Notes these cameras. Call it before `nameOf`, because a name depends on which other cameras there are. */
export function remember(cameras) {
  for (const { topic, facing } of cameras) known.set(topic, { topic, facing: facing ?? known.get(topic)?.facing });
}

/** The shortest of a camera's possible names that no other camera could have. An unknown topic is its own name. */
export function nameOf(topic) {
  if (!known.has(topic)) return topic;
  const taken = [...known.values()].filter((other) => other.topic !== topic).flatMap(possibleNames);
  return possibleNames(known.get(topic)).find((name) => !taken.includes(name)) ?? topic;
}

/** Text from the node, with each camera's name in the place of its topic. */
export function withNames(text) {
  return text.replace(/(?:camera )?(\/[\w/]+)/g, (whole, topic) => (known.has(topic) ? nameOf(topic) : whole));
}

/** Shortest first. */
function possibleNames({ topic, facing }) {
  const parts = topic.slice(topic.startsWith(NAMESPACE) ? NAMESPACE.length : 1).split("/");
  const telling = parts.filter((part) => !COMMON_PART.test(part));
  const fromTopic = [telling.join(" ") || parts[0], parts.join(" ")];
  if (!facing) return fromTopic;
  const direction = facing[0].toUpperCase() + facing.slice(1);
  return [direction, ...fromTopic.map((name) => `${direction} (${name})`)];
}
