// Inspection rounds: the open one, and past ones. The node writes a round's HTML, and escapes all text in it.

import { download, getJson, randomId, sendQuery } from "./api.js";
import { byId, clock, onSingleClick, setText, showTimes } from "./dom.js";
import { loadPictures, releasePictures } from "./pictures.js";
import { attempt } from "./problems.js";

const panel = byId("round");
const choice = byId("round-choice");
/** What the node's state was when the round was last loaded. */
let loadedFor = null;
let isOpen = false;
let shownHtml = null;

export function update({ status, site, rounds_revision: revision }) {
  byId("views").querySelector('[data-show="rounds"]').hidden = !site.has_checks;
  isOpen = Boolean(status.round);
  setText(byId("round-toggle"), isOpen ? "End round" : "Start round");
  const state = JSON.stringify([status.run, status.round, revision]);
  if (document.body.dataset.view !== "rounds" || state === loadedFor) return;
  loadedFor = state;
  load();
}

async function load() {
  const id = choice.value || null;
  const isLoaded = await attempt("The round was not loaded", async () => {
    const { rounds, html } = await getJson("round", { id });
    if (id !== (choice.value || null)) return;
    const options = rounds.map((round) => new Option(`${clock(round.time)}: ${round.counts}`, round.id));
    choice.replaceChildren(new Option("Latest round", ""), ...options);
    choice.value = id ?? "";
    for (const control of [choice, byId("round-html"), byId("round-csv")]) control.hidden = !rounds.length;
    if (html === shownHtml) return;
    releasePictures(panel);
    panel.innerHTML = shownHtml = html ?? "";
    showTimes(panel);
    loadPictures(panel);
  });
  if (!isLoaded) loadedFor = null;
}

function save(extension) {
  const id = choice.value || choice.options[1]?.value;
  const query = { id, csv: extension === "csv" };
  return attempt("Not saved", () => download("round/report", query, `round-${id}.${extension}`));
}

choice.onchange = load;
byId("round-html").onclick = () => save("html");
byId("round-csv").onclick = () => save("csv");
onSingleClick(byId("round-toggle"), () => {
  const step = isOpen ? "end" : "start";
  choice.value = "";
  attempt(`The round did not ${step}`, () => sendQuery(randomId(), { round: step }));
});
