// Searches the past: the pictures with the `find` tool, and the questions and alerts in the journal.

import { randomId, sendQuery } from "./api.js";
import { CardList, isSearch, SEARCH_PREFIX } from "./cards.js";
import { attempt, byId } from "./dom.js";

const PICTURES = 8;
/** The time pickers have no seconds. This is added to the end of the range, so that it includes its whole minute. */
const REST_OF_MINUTE_MS = 59_999;
let findId = null;
let status = null;
const found = new CardList(byId("found"), { accepts: (card) => card.id === findId });
const matches = new CardList(byId("matches"), {
  older: byId("more-matches"),
  newestFirst: true,
  accepts: (card) => !isSearch(card),
});

export function update(state) {
  status = state.status;
  // We have missed updates, so a result that is shown as running may have ended in the meantime.
  if (state.starts_over) {
    for (const list of [found, matches].filter((list) => list.cards.some((card) => card.is_open))) {
      list.clear();
      list.parent.dataset.empty = "The connection was lost. Search again.";
    }
  }
  for (const card of state.cards) {
    found.show(card);
    if (matches.cards.some(({ key }) => key === card.key)) matches.show(card);
  }
}

async function findPictures(text, from, to) {
  found.clear();
  const say = (words) => (byId("found").dataset.empty = words);
  if (!status?.tools.includes("find")) return say("The node keeps no past pictures.");
  // Without an index, the tool ignores the words, and the operator would mistake its pictures for matches.
  if (text && typeof status.memory?.indexed !== "number") {
    return say(
      "To search pictures by description, the node needs memory.model. Without words, they are found by time.",
    );
  }
  say("Searching…");
  findId = SEARCH_PREFIX + randomId();
  const given = Object.entries({ text, from, to, count: PICTURES }).filter(([, value]) => value);
  await sendQuery(findId, { tool: "find", arguments: Object.fromEntries(given), remember: false, allow_doubt: true });
}

async function findRecords(text, from, to) {
  matches.clear();
  byId("matches").dataset.empty = "Searching…";
  byId("matches").dataset.empty = (await matches.load({ text, from, to })) ?? "Nothing matches.";
}

byId("search").onsubmit = (event) => {
  event.preventDefault();
  const time = (id, later) => (byId(id).value ? new Date(Date.parse(byId(id).value) + later).toISOString() : null);
  const [from, to] = [time("search-from", 0), time("search-to", REST_OF_MINUTE_MS)];
  const terms = [byId("search-text").value.trim() || null, from, to];
  attempt("Not searched", async () => {
    if (from && to && from > to) throw new Error("From is later than To");
    await findRecords(...terms);
    await findPictures(...terms);
  });
};
byId("more-matches").onclick = () => attempt("Older matches were not loaded", () => matches.loadOlder());
