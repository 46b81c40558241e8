// Searches the past: the pictures with the `find` tool, and the questions and alerts in the journal.

import { randomId, sendQuery } from "./api.js";
import { CardList, isSearch, SEARCH_PREFIX } from "./cards.js";
import { byId } from "./dom.js";
import { attempt } from "./problems.js";

const FIRST_PICTURES = 8;
/** The most that the tool returns. */
const MAX_PICTURES = 20;
/** The time pickers have no seconds. This is added to the end of the range, so that it includes its whole minute. */
const REST_OF_MINUTE_MS = 59_999;
let findId = null;
/** The arguments of the latest search for pictures. */
let asked = {};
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
  offerMore();
}

/** If the search has returned as many pictures as it asked for, there may be more. */
function offerMore() {
  const isFull = byId("found").querySelectorAll(".answered figure").length >= asked.count;
  byId("more-pictures").hidden = !isFull || asked.count === MAX_PICTURES;
  byId("picture-limit").hidden = !isFull || asked.count < MAX_PICTURES;
}

async function findPictures(terms) {
  asked = terms;
  findId = null;
  found.clear();
  offerMore();
  const say = (words) => (byId("found").dataset.empty = words);
  if (!status?.tools.includes("find")) return say("The node keeps no past pictures.");
  // Without an index, the tool ignores the words, and the operator would mistake its pictures for matches.
  if (terms.text && typeof status.memory?.indexed !== "number") {
    return say(
      "To search pictures by description, the node needs memory.model. Without words, they are found by time.",
    );
  }
  say("Searching…");
  findId = SEARCH_PREFIX + randomId();
  const given = Object.entries(terms).filter(([, value]) => value);
  await sendQuery(findId, { tool: "find", arguments: Object.fromEntries(given), remember: false, allow_doubt: true });
}

async function findRecords(terms) {
  matches.clear();
  byId("matches").dataset.empty = "Searching…";
  byId("matches").dataset.empty = (await matches.load(terms)) ?? "Nothing matches.";
}

async function search(action) {
  if (await attempt("Not searched", action)) return;
  for (const list of [found, matches]) list.parent.dataset.empty = "Not searched.";
}

byId("search").onsubmit = (event) => {
  event.preventDefault();
  const time = (id, later) => (byId(id).value ? new Date(Date.parse(byId(id).value) + later).toISOString() : null);
  const [from, to] = [time("search-from", 0), time("search-to", REST_OF_MINUTE_MS)];
  const text = byId("search-text").value.trim() || null;
  search(async () => {
    if (from && to && from > to) throw new Error("From is later than To");
    await findRecords({ text, from, to });
    // On a phone, the form can fill the screen.
    byId("search-panel").scrollTop = byId("results").offsetTop;
    await findPictures({ text, from, to, order: text && byId("search-order").value, count: FIRST_PICTURES });
  });
};
// Without words there are no matches to put in order: the tool spreads its pictures evenly over the time.
byId("search-text").oninput = () => (byId("search-order").disabled = !byId("search-text").value.trim());
byId("search-order").onchange = () => byId("search").requestSubmit();
byId("more-pictures").onclick = () => {
  byId("results").focus({ preventScroll: true });
  search(() => findPictures({ ...asked, count: MAX_PICTURES }));
};
byId("more-matches").onclick = () => attempt("Older matches were not loaded", () => matches.loadOlder());
