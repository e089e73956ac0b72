// A customer or a visitor: what they did, and their lists.

import { announce, button, card, element, field, hint, select } from "./dom.js";
import { AT_FIRST, loadEvents, renderEvents } from "./events.js";
import { addButton, describe, itemRow, list, nameOf, removeButton, showList } from "./items.js";
import { Panel, reloadPanels } from "./panel.js";
import { askWhom, QUESTIONS } from "./questions.js";
import { Search } from "./search.js";
import { ask } from "./server.js";
import { changeState, getState, linkTo } from "./state.js";
import { capitalise, count } from "./words.js";

export function customerView(log, words, { user }) {
  const search = new Search(`Add ${words.item}s`, addToHistory, "history");
  const added = new Panel();
  const again = new Panel();
  const fresh = new Panel();
  const dial = makeDial();
  const stored = user && makeStoredParts(user, words);
  const againCard = card(words.again, again.node);
  const addedCard = card(user ? "What if they add" : "The visitor's history", added.node, search.node);
  const node = [
    element(
      "div.heading",
      {},
      element("h1", {}, user ? `${capitalise(words.user)} ${user}` : "A visitor"),
      log.has_users && makeLookUp(user, words),
    ),
    stored ? stored.summary : makeIntroduction(log, words),
    element(
      "div.columns",
      {},
      element("div.side", {}, stored?.card, addedCard),
      element("div.lists", {}, againCard, card("New to you", dial.node, fresh.node)),
    ),
  ];

  function update(state) {
    const hasHistory = Boolean(user) || state.history.length > 0;
    const historyButton = (entry) => addButton(entry, "history", () => addToHistory(entry));
    const makeButtons = (entry) => element("div.buttons", {}, historyButton(entry), hasHistory && whyButton(entry));
    const empty = user ? "Add something, and see their lists change." : "Empty, as for a new visitor.";
    search.update(state);
    dial.update(state);
    added.show(state.history, (signal) => renderHistory(state.history, log, empty, signal));
    againCard.hidden = !(log.repeats && hasHistory);
    if (againCard.hidden) again.show(null, () => []);
    else showList(again, QUESTIONS.again(state), makeButtons, `Nothing to ${words.take} again.`);
    showList(fresh, QUESTIONS.new(state), makeButtons);
  }
  return { node, update };
}

function makeLookUp(user, words) {
  const input = element("input", { value: user, maxLength: 1000, autocomplete: "off", placeholder: "An id" });
  const lookUp = (id) => {
    changeState({ user: id, history: id === user ? getState().history : [] });
    if (id === user) reloadPanels(); // they may have new events
  };
  const onsubmit = (event) => {
    event.preventDefault();
    lookUp(input.value.trim());
  };
  return element(
    "form.inline",
    { onsubmit },
    field(`${capitalise(words.user)} id`, input),
    element("button.primary", {}, "Look up"),
    user && button("", "Clear", "", () => lookUp("")),
  );
}

/** For one who has no id at hand. Ids are shown only on request. */
function makeIntroduction(log, words) {
  const text = `Build a visitor's history, or look up a ${words.user}. `;
  const panel = new Panel();
  const loadRegulars = async (signal) => {
    const { users } = await ask("audience", { k: 5 }, signal);
    const links = users.map(({ user }) => [" ", linkTo(element("a", {}, user), { user, history: [] })]);
    return hint("Likeliest to come back:", links);
  };
  const suggest = button(".plain", "Suggest some", "", () => panel.show("regulars", loadRegulars));
  panel.show(null, () => hint(text, log.has_users && log.dates && suggest));
  return panel.node;
}

function makeStoredParts(user, words) {
  const summary = element("p.hint", { role: "status" }, "\xa0");
  const events = new Panel();
  const eventsCard = card(words.events, events.node);
  const show = (wanted) => events.show(wanted, (signal) => load(wanted, signal));

  async function load(wanted, signal) {
    const answer = await loadEvents(user, signal, wanted);
    eventsCard.hidden = !answer.known;
    summary.className = answer.known ? "hint" : "notice";
    summary.textContent = answer.known
      ? `A known ${words.user}, with ${count(answer.total, "event")}.`
      : `Unknown ${words.user}: nobody has the id “${user}”. These are the lists of a new visitor.`;
    return renderEvents(answer, show);
  }
  show(AT_FIRST);
  return { summary, card: eventsCard };
}

function makeDial() {
  const slider = element("input", { type: "range", min: 0, max: 1, step: 0.1, autocomplete: "off" });
  slider.oninput = () => changeState({ tail: slider.valueAsNumber }, { replace: true });
  const node = field("Favour rarer ones", slider);
  node.classList.add("dial");
  return { node, update: ({ tail }) => (slider.value = tail) };
}

function addToHistory(entry) {
  changeState({ history: [...getState().history, { item: entry.item }] });
  announce(`Added ${nameOf(entry)}`);
}

async function renderHistory(history, log, empty, signal) {
  const entries = await describe(history, signal);
  const rows = entries.map((entry, place) => {
    const remove = () => {
      changeState({ history: history.toSpliced(place, 1) });
      announce(`Removed ${nameOf(entry)}`);
    };
    const react = (reaction) => changeState({ history: history.with(place, { item: entry.item, ...reaction }) });
    return itemRow(entry, reactionChoice(entry, log, react), removeButton(nameOf(entry), remove));
  });
  return list("ol", rows, empty);
}

/** A choice of rating or of event type, where the log has them. */
function reactionChoice(entry, log, react) {
  const [key, values] = log.ratings.length ? ["rating", log.ratings.toReversed()] : ["event", log.event_types];
  if (!values.length) return null;
  const choices = values.map((value) => [value, key === "rating" ? `★ ${value}` : value]);
  const label = capitalise(key);
  const ariaLabel = `${label} of ${nameOf(entry)}`;
  const choice = select([["", label], ...choices], { value: entry[key] ?? "", ariaLabel });
  choice.onchange = () => react(choice.selectedIndex ? { [key]: values[choice.selectedIndex - 1] } : {});
  return choice;
}

/** An explanation takes the server's slow queue, so it is asked for one item at a time. */
function whyButton(entry) {
  const causes = new Panel();
  causes.node.role = "status";
  return button(".plain", "Why?", `Why ${nameOf(entry)}?`, (event) => {
    const body = { ...askWhom(getState()), item: entry.item, k: 2 };
    event.target.closest("li").querySelector(".text").append(causes.node);
    causes.show(body, async (signal) => {
      const { items } = await ask("explain", body, signal);
      const names = items.map((cause) => cause.title ?? cause.item);
      const text = names.length ? `Because of ${names.join(" and ")}` : "No one item of the history raises it";
      return element("small.reason", {}, text);
    });
  });
}
