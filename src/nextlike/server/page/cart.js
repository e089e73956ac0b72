// A cart, and what completes it.

import { announce, button, card, element, hint } from "./dom.js";
import { addButton, describeIds, itemRow, list, nameOf, removeButton, showList } from "./items.js";
import { Panel } from "./panel.js";
import { QUESTIONS } from "./questions.js";
import { Search } from "./search.js";
import { changeState, getState, linkTo } from "./state.js";

export const cartButton = (entry) => addButton(entry, "cart", () => addToCart(entry));

export function addToCart(entry) {
  const { cart } = getState();
  if (!cart.includes(entry.item)) changeState({ cart: [...cart, entry.item] });
  announce(`${nameOf(entry)} is in the cart`);
}

function removeFromCart(entry) {
  changeState({ cart: getState().cart.filter((item) => item !== entry.item) });
  announce(`Removed ${nameOf(entry)}`);
}

export function cartView(log, words, { user }) {
  const search = new Search(`Add ${words.item}s`, addToCart, "cart");
  const contents = new Panel();
  const completions = new Panel();
  const owner = user && [
    "For ",
    linkTo(element("a", {}, `${words.user} ${user}`), { view: "customer" }),
    ". ",
    button(".plain", "Make it a visitor's", "", () => changeState({ user: "" })),
  ];
  const node = [
    element("div.heading", {}, element("h1", {}, "Cart")),
    hint(owner || `For a visitor. Look up a ${words.user} to make it theirs.`),
    element(
      "div.columns",
      {},
      element("div.side", {}, card("In the cart", contents.node, search.node)),
      element("div.lists", {}, card("Complete the cart", completions.node)),
    ),
  ];

  function update(state) {
    search.update(state);
    contents.show(state.cart, (signal) => renderCart(state.cart, signal));
    if (!state.cart.length) completions.show(null, () => hint("Add something, and see what goes with it."));
    else showList(completions, QUESTIONS.cart(state), cartButton);
  }
  return { node, update };
}

async function renderCart(cart, signal) {
  const entries = await describeIds(cart, signal);
  const rows = entries.map((entry) => itemRow(entry, removeButton(nameOf(entry), () => removeFromCart(entry))));
  return list("ul", rows, "The cart is empty.");
}
