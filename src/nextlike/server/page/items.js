// Items on the page. Each is shown with its id and first columns, because titles are not unique.

import { button, element, hint } from "./dom.js";
import { ask } from "./server.js";
import { linkTo } from "./state.js";
import { capitalise } from "./words.js";

const MOST_DESCRIBED = 1000; // in one request
const COLUMNS_IN_A_ROW = 2;
const LONG_CELL = 25;

/** The entries, each with its item's `known`, `title`, `events`, `sold_out` and `columns`. */
export async function describe(entries, signal) {
  const described = [];
  for (let start = 0; start < entries.length; start += MOST_DESCRIBED) {
    const items = entries.slice(start, start + MOST_DESCRIBED).map((entry) => entry.item);
    described.push(...(await ask("console/items", { items }, signal)).items);
  }
  return entries.map((entry, place) => ({ ...entry, ...described[place] }));
}

export const describeIds = (ids, signal) => describe(ids.map((item) => ({ item })), signal);

export const nameOf = (entry) => (entry.title ? `${entry.title} (${entry.item})` : entry.item);

/** The columns that say more than the title does. */
export function listColumns(entry) {
  const columns = Object.entries(entry.columns).filter(([, cell]) => !entry.title?.startsWith(cell));
  return columns.map(([name, cell]) => [name, cell.replaceAll("|", ", ")]);
}

function summarise(entry) {
  if (!entry.known) return "Not in the catalogue";
  const shortestFirst = listColumns(entry).sort(([, a], [, b]) => (a.length > LONG_CELL) - (b.length > LONG_CELL));
  const cells = shortestFirst.map(([name, cell]) => (/\p{L}{2}/u.test(cell) ? cell : `${name} ${cell}`));
  const marks = [entry.title && `#${entry.item}`, entry.sold_out && "Sold out"];
  return [...marks, ...cells.slice(0, COLUMNS_IN_A_ROW)].filter(Boolean).join(" · ");
}

/** A list's row, with `extras` at its end. */
export function itemRow(entry, ...extras) {
  const link = element("a.title", { ariaLabel: nameOf(entry) }, entry.title ?? entry.item);
  const text = element(
    "div.text",
    {},
    linkTo(link, { view: "product", item: entry.item }),
    element("small.details", {}, summarise(entry)),
    entry.reason && element("small.reason", {}, capitalise(entry.reason)),
    entry.like != null && likeMeter(entry.like),
  );
  return element("li", {}, text, extras);
}

function likeMeter(like) {
  const meter = element("meter", { value: like, ariaHidden: "true" });
  return element("div.like", {}, meter, element("small", {}, `${Math.round(100 * like)}% like`));
}

export function addButton(entry, place, onclick) {
  return button(".icon.add", "+", `Add ${nameOf(entry)} to the ${place}`, onclick);
}

export const removeButton = (name, onclick) => button(".icon", "×", `Remove ${name}`, onclick);

export const noteLines = (notes) => notes.map((note) => element("p.note", {}, capitalise(note)));

export function list(selector, rows, empty) {
  return rows.length ? element(`${selector}.rows`, { role: "list" }, rows) : hint(empty);
}

/** Ask for a list, and show it in a panel. `makeExtras(entry)` gives a row's buttons. */
export function showList(panel, [path, body], makeExtras, empty = "Nothing is left to recommend.") {
  panel.show([path, body], async (signal) => {
    const answer = await ask(path, body, signal);
    const entries = await describe(answer.items, signal);
    const rows = entries.map((entry) => itemRow(entry, makeExtras(entry)));
    return [noteLines(answer.notes), list("ol.ranked", rows, empty)];
  });
}
