// A product: what is bought with it, what is like it, and who should hear of it.

import { addToCart, cartButton } from "./cart.js";
import { button, card, element, field, hint, select } from "./dom.js";
import { describeIds, list, listColumns, noteLines, showList } from "./items.js";
import { Panel } from "./panel.js";
import { QUESTIONS } from "./questions.js";
import { Search } from "./search.js";
import { ask } from "./server.js";
import { changeState, linkTo } from "./state.js";
import { capitalise, count, percent } from "./words.js";

const AUDIENCE_SIZE = 100;

export function productView(log, words, { item }) {
  return item ? itemView(log, words, item) : searchView(words);
}

function searchView(words) {
  const open = (entry) => changeState({ item: entry.item });
  const search = new Search(`Find ${words.item}s`, open);
  const node = [
    element("div.heading", {}, element("h1", {}, `${capitalise(words.item)}s`)),
    hint(`Open one to see what is ${words.taken} with it, what is like it, and who should hear of it.`),
    element("div.card.catalogue", {}, search.node),
  ];
  return { node, update: (state) => search.update(state) };
}

function itemView(log, words, item) {
  const heading = element("h1", {}, `${capitalise(words.item)} ${item}`);
  const facts = new Panel();
  const together = new Panel();
  const similar = new Panel();
  const audience = log.dates && log.has_users && makeAudience(words);
  const lists = element(
    "div.lists",
    {},
    card(words.together, together.node),
    card("Similar to it", similar.node),
    audience?.node,
  );
  const elsewhere = linkTo(element("a.button", {}, `Find another ${words.item}`), { item: "" });
  const node = [element("div.heading", {}, heading, elsewhere), facts.node, lists];

  facts.show(item, async (signal) => {
    const [entry] = await describeIds([item], signal);
    lists.hidden = !entry.known;
    if (!entry.known) return element("p.notice", {}, `Unknown ${words.item}: nothing has the id “${item}”.`);
    heading.textContent = entry.title ?? heading.textContent;
    document.title = `${heading.textContent} · nextlike`;
    const stock = entry.sold_out && element("p.notice", {}, "Sold out, so it is in no list.");
    return [stock, renderFacts(entry, words)];
  });

  function update(state) {
    showList(together, QUESTIONS.together(state), cartButton);
    showList(similar, QUESTIONS.similar(state), cartButton);
    if (audience) audience.update(state);
  }
  return { node, update };
}

function renderFacts(entry, words) {
  const pairs = [["Id", entry.item], [`${capitalise(words.event)}s`, entry.events.toLocaleString("en")]];
  const facts = [...pairs, ...listColumns(entry)].map(([name, cell]) =>
    element("div", {}, element("dt", {}, name), element("dd", {}, cell)),
  );
  const add = button(".primary", "Add to the cart", "", () => addToCart(entry));
  return element("div.facts", {}, element("dl", {}, facts), add);
}

function makeAudience(words) {
  const panel = new Panel();
  const days = select([7, 14, 28, 90].map((number) => [number, count(number, "day")]));
  const seen = select([
    ["include", "Everyone"],
    ["exclude", `Never ${words.taken} it`],
    ["only", `${capitalise(words.taken)} it before`],
  ]);
  days.onchange = () => changeState({ days: days.value });
  seen.onchange = () => changeState({ seen: seen.value });
  const choices = element("div.inline", {}, field("Within", days), field("Among", seen));

  function update(state) {
    days.value = state.days;
    seen.value = state.seen;
    const body = { item: state.item, days: state.days, seen: state.seen, k: AUDIENCE_SIZE };
    panel.show(body, async (signal) => renderAudience(await ask("audience", body, signal), words));
  }
  return { node: card("Who should hear of it", choices, panel.node), update };
}

function renderAudience({ users, notes }, words) {
  const rows = users.map(({ user, probability }) => {
    const link = element("a.title", {}, `${capitalise(words.user)} ${user}`);
    const text = element("div.text", {}, linkTo(link, { view: "customer", user, history: [] }));
    return element("li", {}, text, element("span.figure", {}, percent(probability)));
  });
  const expected = users.reduce((sum, { probability }) => sum + probability, 0);
  const forecast = `The chance that each will ${words.take} it. About ${Math.round(expected)} of these ${users.length} will.`;
  const table = element("div.scroll", {}, list("ol.ranked", rows, "Nobody."));
  return [noteLines(notes), users.length && hint(forecast), table];
}
