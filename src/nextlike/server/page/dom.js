// Titles, ids and messages are other people's text. Elements are made here only, where a string is always a text node.

export const byId = (id) => document.getElementById(id);

/** `element("a.quiet", { href }, "text")`. Children may be nested in arrays, and false or null ones are left out. */
export function element(selector, properties = {}, ...children) {
  const [tag, ...classes] = selector.split(".");
  const node = document.createElement(tag);
  node.classList.add(...classes);
  node.append(...listNodes(children));
  return Object.assign(node, properties);
}

export const listNodes = (children) => [children].flat(Infinity).filter(Boolean);

export function button(selector, text, label, onclick) {
  return element(`button${selector}`, { type: "button", ariaLabel: label, title: label, onclick }, text);
}

/** `choices` holds pairs of a value and its text. */
export function select(choices, properties = {}) {
  const options = choices.map(([value, text]) => element("option", { value }, text));
  return element("select", properties, options);
}

let fieldCount = 0;

export function field(label, control) {
  control.id = `field-${++fieldCount}`;
  return element("div.field", {}, element("label", { htmlFor: control.id }, label), control);
}

export function card(title, ...children) {
  return element("section.card", { ariaLabel: title }, element("h2", {}, title), children);
}

export const hint = (...children) => element("p.hint", {}, children);

/** Tell a screen reader. */
export function announce(text) {
  byId("announcement").textContent = text;
}

/** The first click changes what is under the pointer, so the second of a double click would hit something else. */
export function ignoreRepeatedPresses() {
  let hasPressed = false;
  const isControl = (event) => event.target.closest("button, a") !== null;
  const drop = (event) => {
    event.preventDefault();
    event.stopPropagation();
  };
  const dropRepeat = (event) => {
    if (event.detail <= 1) hasPressed = isControl(event);
    else if (hasPressed) drop(event);
  };
  addEventListener("mousedown", dropRepeat, true);
  addEventListener("click", dropRepeat, true);
  addEventListener("keydown", (event) => event.repeat && event.key === "Enter" && drop(event), true);
}
