// The frame of the console: signing in, the header, and the view that the address names.

import { cartView } from "./cart.js";
import { customerView } from "./customer.js";
import { byId, element, ignoreRepeatedPresses, listNodes } from "./dom.js";
import { cancelPanels, Panel, reloadPanels, retryFailures } from "./panel.js";
import { productView } from "./product.js";
import { rulesView } from "./rules.js";
import { ask, forgetToken, getToken, setToken } from "./server.js";
import { getState, linkTo, refreshLinks, VIEWS } from "./state.js";
import { capitalise, chooseWords, count } from "./words.js";

const HEALTH_MS = 3000;
const BUILDERS = { customer: customerView, product: productView, cart: cartView, rules: rulesView };

const main = document.querySelector("main");
const links = Object.fromEntries(VIEWS.map((view) => [view, linkTo(element("a"), { view })]));
let log = null; // what /console/model says; null until the console is open
let modified = null; // of the model that `log` describes
let shown = null;

function start() {
  close();
  byId("sign-in").hidden = true;
  const panel = new Panel();
  main.replaceChildren(panel.node);
  panel.show(null, async (signal) => {
    const health = await ask("health", undefined, signal);
    showHealth(health);
    const described = await ask("console/model", undefined, signal);
    byId("sign-out").hidden = !getToken();
    [log, modified] = [described, health.modified];
    byId("views").replaceChildren(...Object.values(links));
    render({ movesFocus: byId("token").value !== "" });
    byId("token").value = "";
  });
}

function close() {
  cancelPanels();
  log = shown = null;
  main.replaceChildren();
  byId("views").replaceChildren();
  byId("trial").hidden = byId("sign-out").hidden = true;
}

function showSignIn(problem) {
  forgetToken();
  close();
  document.title = "nextlike";
  byId("sign-in").hidden = false;
  byId("sign-in-problem").textContent = problem;
  byId("token").focus();
  byId("token").select();
}

/** A view is built anew for another customer or product. Any other change updates it in place. */
function render({ movesFocus = true } = {}) {
  if (!log) return;
  const state = getState();
  const words = chooseWords(log);
  const subject = JSON.stringify([state.view, state.user, state.item]);
  if (subject !== shown?.subject) {
    cancelPanels();
    shown = { subject, ...BUILDERS[state.view](log, words, state) };
    main.replaceChildren(...listNodes(shown.node));
    const heading = Object.assign(main.querySelector("h1"), { tabIndex: -1 });
    document.title = `${heading.textContent} · nextlike`;
    if (movesFocus) {
      heading.focus({ preventScroll: true });
      scrollTo(0, 0);
    }
  }
  shown.update(state);
  showNavigation(state, words);
  refreshLinks();
}

function showNavigation(state, words) {
  const names = { customer: words.user, product: words.item, cart: "cart", rules: "rules" };
  for (const [view, link] of Object.entries(links)) {
    const size = state[view]?.length;
    link.replaceChildren(...listNodes([capitalise(names[view]), size && [" ", element("span.badge", {}, `${size}`)]]));
    link.ariaCurrent = view === state.view ? "page" : null;
  }
  const toRules = element("a", {}, `${count(state.rules.length, "rule")} that you are trying`);
  byId("trial").replaceChildren("These lists follow ", linkTo(toRules, { view: "rules" }), ".");
  byId("trial").hidden = !state.rules.length || state.view === "rules";
}

function showHealth(health) {
  const saved = new Date(health.modified).toLocaleString("en-GB", { dateStyle: "medium", timeStyle: "medium" });
  const problem = health.problem ? `An earlier model answers. ${health.problem}` : "";
  byId("model").textContent = `${health.model}, saved ${saved}`;
  if (byId("stale").textContent !== problem) byId("stale").textContent = problem; // or it is read out each time
  byId("stale").hidden = !problem;
}

/** After a swap, all that is shown is of the old model. */
async function checkHealth() {
  const health = await ask("health");
  showHealth(health);
  if (!log || health.modified === modified) return;
  const described = await ask("console/model");
  if (!log) return; // signed out meanwhile
  const write = (each) => JSON.stringify(each, (key, value) => (key === "examples" ? undefined : value));
  const isAlike = write(described) === write(log);
  [log, modified] = [described, health.modified];
  if (isAlike) return reloadPanels(); // a half-filled form stays
  shown = null;
  render({ movesFocus: main.contains(document.activeElement) });
}

async function watchHealth() {
  if (!document.hidden) await checkHealth().catch(() => (byId("model").textContent = "No answer from the server"));
  setTimeout(watchHealth, HEALTH_MS);
}

byId("sign-in").onsubmit = (event) => {
  event.preventDefault();
  setToken(byId("token").value.trim());
  start();
};
byId("sign-out").onclick = () => showSignIn("");
byId("failure").lastElementChild.onclick = retryFailures;
addEventListener("locked", () => showSignIn(getToken() ? "That is not the token." : ""));
addEventListener("hashchange", () => render());
addEventListener("statechange", () => render());
ignoreRepeatedPresses();
start();
setTimeout(watchHealth, HEALTH_MS);
