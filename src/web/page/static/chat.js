// The list of questions from all operators and programs. Other people's never scroll this operator's out of view.

import { download, ownPrefix, post, randomId } from "./api.js";
import { CardList, isOwn, isSearch } from "./cards.js";
import { byId } from "./dom.js";
import { attempt, showProblem } from "./problems.js";

const NEAR_END_PX = 80;
const scroller = byId("chat-scroll");
const onlyMine = byId("only-mine");
const conversationKey = `conversation ${document.body.dataset.node}`;
const list = new CardList(byId("chat"), {
  older: byId("older"),
  accepts: (card) => card.kind === "query" && !isSearch(card) && (isOwn(card) || !onlyMine.checked),
});
let isLoaded = false;
/** Whether the operator has just asked, and waits to see the question. */
let expectsOwn = false;

/** The name of this browser's conversation, which its tabs share and a reload keeps. It begins one if need be. */
export function conversation() {
  return localStorage[conversationKey] ??= `page-${randomId()}`;
}

export function findCard(id) {
  return [...byId("chat").children].find((node) => node.card.id === id);
}

export function expectOwnCard() {
  expectsOwn = true;
}

const isAtEnd = () => scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < NEAR_END_PX;
const lastOwn = () => [...byId("chat").querySelectorAll(".mine")].at(-1);

/** Scrolls towards the end, but stops where the top of the card `keep` would leave the view. */
function scrollToEnd(keep) {
  scroller.scrollTop = Math.min(scroller.scrollHeight, keep?.offsetTop ?? Infinity);
}

export async function update({ cards, starts_over: startsOver }) {
  if (startsOver) {
    list.clear();
    isLoaded = false;
  }
  const own = lastOwn();
  const isOwnInView = own && own.offsetTop + own.offsetHeight > scroller.scrollTop;
  const follows = isAtEnd();
  cards.forEach((card) => list.show(card));
  if (expectsOwn && lastOwn() !== own) {
    expectsOwn = false;
    scrollToEnd(lastOwn());
  } else if (follows && cards.length && (!isOwnInView || own.offsetTop >= scroller.scrollTop)) {
    scrollToEnd(isOwnInView ? own : null);
  }
  if (!isLoaded) {
    await list.load({ kind: "query", id_prefix: onlyMine.checked ? ownPrefix : null });
    isLoaded = true;
    scrollToEnd(lastOwn()?.card.is_open ? lastOwn() : null);
  }
  markConversations();
  byId("newer").hidden = isAtEnd();

  const canStop = list.cards.some((card) => card.is_open && isOwn(card));
  if (!canStop && document.activeElement === byId("stop")) byId("question").focus();
  byId("stop").hidden = !canStop;
}

/** Shows where the model's memory of the earlier questions ends, and whether there is a conversation to save. */
function markConversations() {
  const own = [...byId("chat").querySelectorAll(".mine")].filter((node) => node.card.conversation?.startsWith("page-"));
  own.forEach((node, index) => {
    node.classList.toggle(
      "starts-conversation",
      index > 0 && node.card.conversation !== own[index - 1].card.conversation,
    );
  });
  const current = localStorage[conversationKey];
  byId("save-conversation").hidden = !current;
  const isNew = own.length > 0 && own.at(-1).card.conversation !== current;
  byId("question").placeholder = isNew ? "Ask, from scratch" : "Ask what it sees";
}

byId("older").onclick = () =>
  attempt("Older questions were not loaded", async () => {
    const fromEnd = scroller.scrollHeight - scroller.scrollTop;
    const fault = await list.loadOlder();
    scroller.scrollTop = scroller.scrollHeight - fromEnd;
    if (fault) showProblem(fault);
  });
byId("newer").onclick = () => {
  scrollToEnd(null);
  scroller.focus();
};
byId("stop").onclick = () =>
  attempt("Not stopped", async () => {
    // Cancel the newest first. Otherwise a queued question would start as soon as the one before it is cancelled.
    for (const card of list.cards.filter((card) => card.is_open && isOwn(card)).reverse()) {
      await post("cancel", card.id);
    }
  });
byId("save-conversation").onclick = () =>
  attempt("Not saved", () => download("report", { conversation: conversation() }, `lookout-${conversation()}.html`));
byId("new-conversation").onclick = () => {
  localStorage.removeItem(conversationKey);
  markConversations();
  byId("question").focus();
};
onlyMine.onchange = () => {
  list.clear();
  isLoaded = false;
};
