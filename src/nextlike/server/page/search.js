// A search box with its matches. Enter takes the first match, and the arrow keys move through them.

import { announce, element, field } from "./dom.js";
import { addButton, describe, itemRow, list } from "./items.js";
import { Panel } from "./panel.js";
import { ask } from "./server.js";
import { changeState } from "./state.js";
import { count } from "./words.js";

const MOST_MATCHES = 20;
const TYPING_MS = 120;

export class Search {
  input = element("input", {
    type: "search",
    placeholder: "Words of a title, or an id",
    maxLength: 200,
    autocomplete: "off",
  });
  #matches = new Panel();
  #choose;
  #place;
  #first; // the best match of what is typed, once it is known
  #takesFirst = false; // Enter came before the matches did

  /** `place` names what a match's button adds it to. Without one, a match is only a link to its item. */
  constructor(label, choose, place) {
    this.#choose = choose;
    this.#place = place;
    this.#matches.node.classList.add("matches");
    const parts = [field(label, this.input), this.#matches.node];
    this.node = element("div.search", { role: "search", ariaLabel: label }, parts);
    this.node.onkeydown = (event) => this.#onKey(event);
    this.input.oninput = () => {
      this.#takesFirst = false;
      changeState({ q: this.input.value }, { replace: true });
    };
  }

  update({ q }) {
    if (this.input.value !== q) this.input.value = q;
    this.#matches.show(q, (signal) => this.#load(q, signal));
  }

  async #load(q, signal) {
    this.#first = undefined;
    if (q) await new Promise((resolve) => setTimeout(resolve, TYPING_MS));
    const answer = await ask(`search?${new URLSearchParams({ q, k: MOST_MATCHES })}`, undefined, signal);
    const entries = await describe(answer.items, signal);
    if (q) announce(`${count(entries.length, "result")} for ${q}`);
    [this.#first] = entries;
    if (this.#takesFirst && this.#first) this.#choose(this.#first);
    this.#takesFirst = false;
    const makeButton = (entry) => this.#place && addButton(entry, this.#place, () => this.#choose(entry));
    const rows = entries.map((entry) => itemRow(entry, makeButton(entry)));
    return list("ul", rows, "Nothing has these words.");
  }

  #onKey(event) {
    if (event.key === "Enter" && event.target === this.input && !event.isComposing) {
      event.preventDefault();
      if (!this.input.value.trim()) return;
      this.input.select(); // so that the next words replace these
      if (this.#first) this.#choose(this.#first);
      else this.#takesFirst = true;
    }
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (!step) return;
    event.preventDefault();
    const stops = [this.input, ...this.node.querySelectorAll(this.#place ? "button" : "a")];
    const place = stops.findIndex((stop) => (stop.closest("li") ?? stop).contains(event.target));
    stops[place + step]?.focus();
  }
}
