// The request behind each list, as a path and a body. The rules' view compares the very lists that the others show.

import { groupRules } from "./rule_file.js";

export function askWhom({ user, history }) {
  return user ? { user, ...(history.length && { history }) } : { history };
}

function recommend(state, options) {
  return ["recommend", { ...options, reasons: true, rules: groupRules(state.rules) }];
}

const forUser = (seen) => (state) => recommend(state, { ...askWhom(state), seen, tail: state.tail });

export const QUESTIONS = {
  next: forUser("auto"),
  again: (state) => forUser("only")({ ...state, tail: 0 }),
  new: forUser("exclude"),
  cart: (state) => recommend(state, { cart: state.cart, user: state.user || undefined }),
  together: (state) => ["recommend", { cart: [state.item], rules: groupRules(state.rules) }],
  similar: (state) => ["similar", { item: state.item, rules: groupRules(state.rules) }],
};
