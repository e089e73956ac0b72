// One list without and with the rules, and what changed.

import { card, element } from "./dom.js";
import { describe, itemRow, list, noteLines } from "./items.js";
import { ask } from "./server.js";

const badge = (kind, text) => element(`span.badge.${kind}`, {}, text);

async function loadList([path, body], signal) {
  const { items, notes } = await ask(path, body, signal);
  const entries = await describe(items.map(({ item, rank }) => ({ item, rank })), signal);
  return { entries, notes, ranks: new Map(items.map(({ item, rank }) => [item, rank])) };
}

function describeMove({ rank }, earlier) {
  if (earlier === undefined) return badge("up", "In");
  if (earlier === rank) return null;
  return badge("moved", earlier > rank ? `Up ${earlier - rank}` : `Down ${rank - earlier}`);
}

/** `question(state)` is one of QUESTIONS. */
export async function renderDifference(question, state, signal) {
  const [before, after] = await Promise.all([
    loadList(question({ ...state, rules: [] }), signal),
    loadList(question(state), signal),
  ]);
  const isOut = ({ item }) => !after.ranks.has(item);
  const isIn = ({ item }) => !before.ranks.has(item);
  const hasMoved = (entry) => !isIn(entry) && before.ranks.get(entry.item) !== entry.rank;
  const counts = [after.entries.filter(isIn), before.entries.filter(isOut), after.entries.filter(hasMoved)];
  const [entered, left, moved] = counts.map((entries) => entries.length);
  const unchanged = state.rules.length ? "The rules change nothing in this list." : "Try a rule, and see its effect.";
  const summary = entered + left + moved ? `${entered} in, ${left} out, ${moved} moved.` : unchanged;

  const beforeRows = before.entries.map((entry) => itemRow(entry, isOut(entry) && badge("down", "Out")));
  const afterRows = after.entries.map((entry) => itemRow(entry, describeMove(entry, before.ranks.get(entry.item))));
  return [
    element("p.summary", { role: "status" }, summary),
    noteLines(after.notes),
    element(
      "div.lists",
      {},
      card("Today", list("ol.ranked", beforeRows, "The list is empty.")),
      state.rules.length && card("With the rules", list("ol.ranked", afterRows, "The rules leave nothing to list.")),
    ),
  ];
}
