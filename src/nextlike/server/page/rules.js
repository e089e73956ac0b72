// Try rules on a list, and download them as a file for `--rules`. Nothing on the server changes.

import { renderDifference } from "./difference.js";
import { announce, button, card, element, field, hint, select } from "./dom.js";
import { describeIds, list, nameOf, removeButton } from "./items.js";
import { Panel } from "./panel.js";
import { QUESTIONS } from "./questions.js";
import { groupRules, writeToml } from "./rule_file.js";
import { makeRuleForm } from "./rule_form.js";
import { ask, Refusal } from "./server.js";
import { changeState, getState } from "./state.js";

const MOST_NAMED = 3; // items in a rule's sentence

export function rulesView(log, words, opened) {
  const form = makeRuleForm(log, words, addRule);
  const tried = new Panel();
  const difference = new Panel();
  const lists = listPreviews(log, words, opened);
  const choice = select(lists, { onchange: () => changeState({ list: choice.value }) });
  const node = [
    element("div.heading", {}, element("h1", {}, "Rules"), element("div.inline", {}, field("Try them on", choice))),
    hint(`Only you see these rules. They reach ${words.user}s once the server is given their file.`),
    element(
      "div.columns",
      {},
      element("div.side", {}, card("Add a rule", form.node), card("Being tried", tried.node), makeStoredCard(log)),
      difference.node,
    ),
  ];

  function update(state) {
    choice.value = lists.some(([name]) => name === state.list) ? state.list : "next";
    const question = QUESTIONS[choice.value];
    form.update(state);
    tried.show(state.rules, (signal) => renderRules(state.rules, signal));
    difference.show(question(state), (signal) => renderDifference(question, state, signal));
  }
  return { node, update };
}

/** The lists that are open in the other views. */
function listPreviews(log, words, { user, history, cart, item }) {
  const whom = user ? `${words.user} ${user}` : history.length ? "the visitor" : "a new visitor";
  const hasRepeats = log.repeats && (user || history.length);
  return [
    ["next", `The list for ${whom}`],
    hasRepeats && ["again", `${words.again}, for ${whom}`],
    hasRepeats && ["new", `New to you, for ${whom}`],
    cart.length && ["cart", "Complete the cart"],
    item && ["together", `${words.together}, for ${words.item} ${item}`],
    item && ["similar", `Similar to it, for ${words.item} ${item}`],
  ].filter(Boolean);
}

/** The question by which `serve --rules` checks a file. */
async function checkRules(rules, signal) {
  const body = { history: [], k: 1, seen: "include", rules: groupRules(rules) };
  const { items } = await ask("recommend", body, signal);
  if (!items.length) throw new Refusal("These rules would leave nothing to recommend to anyone.");
}

async function addRule(rule) {
  await checkRules([...getState().rules, rule]);
  const others = getState().rules.filter((other) => JSON.stringify(other) !== JSON.stringify(rule));
  changeState({ rules: [...others, rule] });
  announce("Added the rule");
}

async function renderRules(rules, signal) {
  if (!rules.length) return hint("No rule yet.");
  const sentences = await describeRules(rules, signal);
  const rows = sentences.map((sentence, place) => {
    const remove = () => changeState({ rules: rules.toSpliced(place, 1) });
    return element("li", {}, element("div.text", {}, sentence), removeButton(`the rule: ${sentence}`, remove));
  });
  try {
    await checkRules(rules, signal);
  } catch (error) {
    if (!(error instanceof Refusal)) throw error;
    return [list("ul", rows), element("p.problem", { role: "alert" }, error.message)];
  }
  return [list("ul", rows), button(".primary.wide", "Download rules.toml", "", () => download(rules))];
}

function download(rules) {
  const href = URL.createObjectURL(new Blob([writeToml(rules)], { type: "application/toml" }));
  element("a", { href, download: "rules.toml" }).click();
  URL.revokeObjectURL(href);
}

function makeStoredCard(log) {
  const rules = Object.entries(log.rules).flatMap(([kind, ofKind]) => ofKind.map((rule) => ({ kind, ...rule })));
  if (!rules.length) return null;
  const panel = new Panel();
  panel.show(rules, async (signal) => {
    const sentences = await describeRules(rules, signal);
    return list("ul", sentences.map((sentence) => element("li", {}, sentence)));
  });
  const warning = hint("The download leaves these out. If they come from a file, add the download to its end.");
  return card("Already in force", panel.node, warning);
}

async function describeRules(rules, signal) {
  const ids = rules.flatMap((rule) => rule.items?.slice(0, MOST_NAMED) ?? []).map(String);
  const entries = await describeIds(ids, signal);
  const names = new Map(entries.map((entry) => [entry.item, nameOf(entry)]));
  return rules.map((rule) => describeRule(rule, describeSelection(rule, names)));
}

function describeSelection({ items, where }, names) {
  if (where) return `those with ${Array.isArray(where) ? where.join(", ") : JSON.stringify(where)}`;
  if (!items) return "all";
  const named = items.slice(0, MOST_NAMED).map((item) => names.get(String(item)));
  return named.join(", ") + (items.length > MOST_NAMED ? ` and ${items.length - MOST_NAMED} more` : "");
}

function describeRule(rule, selection) {
  const among = selection === "all" ? "" : `, among ${selection}`;
  return {
    block: `Block ${selection}`,
    keep: `Keep only ${selection}`,
    boost: `Boost ${selection} by ${rule.column ?? `a factor of ${rule.factor}`}`,
    pin: `Pin at rank ${rule.rank}: ${selection}`,
    cap: `At most ${rule.at_most} of ${rule.column ? `each ${rule.column}${among}` : selection}`,
    new: `At least ${rule.at_least} that they never had`,
    variety: `At most ${rule.at_most ?? 2} near-duplicates`,
  }[rule.kind];
}
