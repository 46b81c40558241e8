// A list of the node's cards, sorted by time, with a button that loads older ones.
//
// The node writes a card's HTML, and escapes all text in it. This is the only place that parses HTML.

import { getJson, ownPrefix } from "./api.js";
import { showTimes } from "./dom.js";
import { loadPictures, releasePictures } from "./pictures.js";

/** Beyond this, each new card evicts the oldest from the document. Evicted cards can be loaded again. */
const MAX_CARDS = 300;

export const isOwn = (card) => card.kind === "query" && card.id.startsWith(ownPrefix);

/** The prefix of the id of a search for pictures. Only the page that sent such a query shows it. */
export const SEARCH_PREFIX = "search-";
export const isSearch = (card) => card.kind === "query" && card.id.startsWith(SEARCH_PREFIX);

export class CardList {
  /** Each card's element, by key. */
  #nodes = new Map();
  #filter = {};
  #before = null;
  #loads = 0;

  /** `older` is the button that loads older cards. `accepts` decides which cards belong in this list. */
  constructor(parent, { older, newestFirst = false, accepts = () => true }) {
    Object.assign(this, { parent, older, newestFirst, accepts });
  }

  /** The cards' data, in the order shown. */
  get cards() {
    return [...this.parent.children].map((node) => node.card);
  }

  clear() {
    this.#loads += 1;
    [...this.#nodes.keys()].forEach((key) => this.#remove(key));
    if (this.older) this.older.hidden = true;
  }

  /** Loads the newest cards that a filter admits. It returns the journal's fault, if there is one. */
  load(filter) {
    this.#filter = filter;
    this.#before = null;
    return this.loadOlder();
  }

  async loadOlder() {
    const load = ++this.#loads;
    const { cards, before, fault } = await getJson("records", { ...this.#filter, before: this.#before });
    if (load !== this.#loads) return null;
    cards.forEach((card) => this.#put(card));
    this.#before = before;
    if (before === null && document.activeElement === this.older) this.parent.closest("[tabindex]")?.focus();
    this.older.hidden = before === null;
    return fault;
  }

  /** Adds or updates a card that has just changed. */
  show(card) {
    this.#put(card);
    const oldest = (this.newestFirst ? this.parent.lastElementChild : this.parent.firstElementChild)?.card;
    if (this.#nodes.size <= MAX_CARDS || oldest.is_open || !this.older) return;
    this.#remove(oldest.key);
    this.#filter = { ...this.#filter, to: oldest.time };
    this.#before = null;
    this.older.hidden = false;
  }

  #put(card) {
    const old = this.#nodes.get(card.key);
    // A card that was loaded from the records can be older than the copy from a poll. Keep the one with more events.
    if (!this.accepts(card) || (old && (card.events < old.card.events || card.html === old.card.html))) return;
    const template = Object.assign(document.createElement("template"), { innerHTML: card.html });
    const fresh = template.content.firstElementChild;
    const node = old ?? this.#insert(card);
    node.card = card;
    node.className = fresh.className + (isOwn(card) ? " mine" : "");
    replaceChangedParts(node, fresh);
  }

  #insert(card) {
    const node = document.createElement("article");
    const comesAfter = (other) => (Date.parse(other.card.time) > Date.parse(card.time)) !== this.newestFirst;
    this.parent.insertBefore(node, [...this.parent.children].find(comesAfter) ?? null);
    this.#nodes.set(card.key, node);
    return node;
  }

  #remove(key) {
    releasePictures(this.#nodes.get(key));
    this.#nodes.get(key).remove();
    this.#nodes.delete(key);
  }
}

/** Replaces only the children that differ, so that the others keep their focus, pictures and expanded steps. */
function replaceChangedParts(node, fresh) {
  const old = [...node.children];
  const unfolded = old.filter((part) => part.open).map((part) => part.firstElementChild.textContent);
  let previous = null;
  for (const part of [...fresh.children]) {
    const source = part.outerHTML;
    const same = old.findIndex((other) => other.source === source);
    if (same >= 0) {
      [previous] = old.splice(same, 1);
      continue;
    }
    part.source = source;
    if (part.matches("details")) part.open ||= unfolded.includes(part.firstElementChild.textContent);
    node.insertBefore(part, previous ? previous.nextSibling : node.firstChild);
    showTimes(part);
    loadPictures(part);
    previous = part;
  }
  old.forEach(releasePictures);
  old.forEach((part) => part.remove());
}
