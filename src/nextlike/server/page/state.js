// All that the console shows follows from the address after its #, which a browser sends to no server.
// So Reload, Back and links work.

import { RULE_KEYS } from "./rule_file.js";

export const VIEWS = ["customer", "product", "cart", "rules"];

const isText = (value) => typeof value === "string" && value !== "";
const isPlain = (value) => isText(value) || Number.isFinite(value);

const isEntry = (entry) => isText(entry?.item) && Object.values(entry).every(isPlain);

function isRule(rule) {
  if (!Object.hasOwn(RULE_KEYS, rule?.kind)) return false;
  const isValid = (key, value) =>
    ["items", "where"].includes(key) ? Array.isArray(value) && value.every(isText) : isPlain(value);
  const { kind, ...keys } = rule;
  return Object.entries(keys).every(([key, value]) => RULE_KEYS[kind].includes(key) && isValid(key, value));
}

/** A link may be cut short or written by hand. What cannot be read is left out. */
function readList(isValid) {
  return (text) => {
    try {
      return JSON.parse(text).filter(isValid);
    } catch {
      return [];
    }
  };
}

const readText = (text) => text ?? "";
const readChoice = (choices) => (text) => choices.find((choice) => String(choice) === text) ?? choices[0];

const READERS = {
  user: readText,
  item: readText,
  q: readText,
  history: readList(isEntry),
  cart: readList(isText),
  rules: readList(isRule),
  tail: (text) => Math.min(Math.max(Number(text) || 0, 0), 1),
  days: readChoice([28, 7, 14, 90]),
  seen: readChoice(["include", "exclude", "only"]),
  list: readChoice(["next", "again", "new", "cart", "together", "similar"]),
};

export function getState() {
  const [, view, query] = location.hash.match(/^#?([^?]*)\??(.*)$/);
  const given = new URLSearchParams(query);
  const values = Object.entries(READERS).map(([name, read]) => [name, read(given.get(name))]);
  return { view: readChoice(VIEWS)(view), ...Object.fromEntries(values) };
}

const write = (value) => (Array.isArray(value) ? JSON.stringify(value) : String(value));

function makeAddress(changes) {
  const before = getState();
  const isElsewhere = ["view", "item"].some((name) => name in changes && changes[name] !== before[name]);
  const { view, ...values } = { ...before, ...(isElsewhere && { q: "" }), ...changes };
  const pairs = Object.entries(values).map(([name, value]) => [name, write(value)]);
  const query = new URLSearchParams(pairs.filter(([name, text]) => text !== write(READERS[name](null))));
  return query.size ? `#${view}?${query}` : `#${view}`;
}

/** With `replace`, Back skips the change: for typing and dragging. */
export function changeState(changes, { replace = false } = {}) {
  const address = makeAddress(changes);
  if (address !== location.hash) history[replace ? "replaceState" : "pushState"](null, "", address);
  dispatchEvent(new Event("statechange"));
}

/** Make an `a` lead to the state with these changes, also after the rest of the state has changed. */
export function linkTo(anchor, changes) {
  anchor.dataset.changes = JSON.stringify(changes);
  anchor.href = makeAddress(changes);
  return anchor;
}

export function refreshLinks() {
  for (const anchor of document.querySelectorAll("a[data-changes]")) {
    anchor.href = makeAddress(JSON.parse(anchor.dataset.changes));
  }
}
