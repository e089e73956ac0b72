// A part of the page that shows one answer. It never shows the answer to an earlier question.

import { byId, element, hint, listNodes } from "./dom.js";
import { Locked, Refusal } from "./server.js";

const CONTROLS = "a, button, select";
const failures = new Map(); // of each panel that failed, its message
const used = new Set();

export class Panel {
  node = element("div.panel", { tabIndex: -1 });
  #question;
  #load;
  #running;
  #focusPlace = 0;

  /** `load(signal)` makes the content. It is called only if `question`, which is any JSON, has changed. */
  show(question, load) {
    const text = JSON.stringify(question);
    if (text === this.#question) return;
    this.#question = text;
    this.#load = load;
    this.reload();
  }

  async reload() {
    this.cancel();
    this.#running = new AbortController();
    const { signal } = this.#running;
    used.add(this);
    this.#showWaiting();
    let content;
    try {
      content = await this.#load(signal);
    } catch (error) {
      if (signal.aborted || error instanceof Locked) return;
      content = this.#describeFailure(error);
    }
    if (signal.aborted) return;
    this.#showContent(content);
  }

  cancel() {
    this.#running?.abort();
    used.delete(this);
    failures.delete(this);
    showFailures();
  }

  #showWaiting() {
    const { node } = this;
    const hasFocus = node.contains(document.activeElement);
    if (document.activeElement !== node) this.#focusPlace = this.#listControls().indexOf(document.activeElement);
    if (hasFocus) node.focus({ preventScroll: true });
    node.style.minHeight = `${node.offsetHeight}px`; // or the page would jump
    node.ariaBusy = "true";
    for (const inner of used) if (inner !== this && node.contains(inner.node)) inner.cancel();
    node.replaceChildren(element("p.hint.waiting", {}, "Loading…"));
  }

  /** The focus goes back to the control in the same place, or to the nearest that is left. */
  #showContent(content) {
    const { node } = this;
    node.replaceChildren(...listNodes(content));
    node.style.minHeight = "";
    node.ariaBusy = "false";
    if (document.activeElement !== node) return;
    const controls = this.#listControls();
    const control = controls[Math.min(this.#focusPlace, controls.length - 1)];
    control?.focus({ preventScroll: !control.closest(".scroll") });
  }

  #listControls() {
    return [...this.node.querySelectorAll(CONTROLS)];
  }

  #describeFailure(error) {
    if (error instanceof Refusal) return element("p.problem", { role: "alert" }, error.message);
    failures.set(this, error.message);
    showFailures();
    return hint("This did not load.");
  }
}

/** One bar for all failures, fixed to the window, so that it is in view on a phone too. */
function showFailures() {
  const [message = ""] = failures.values();
  byId("failure").hidden = !message;
  byId("failure").firstElementChild.textContent = message;
}

export function retryFailures() {
  const panels = [...failures.keys()];
  panels[0]?.node.focus({ preventScroll: true });
  for (const panel of panels) panel.reload();
}

/** Ask again for all that is on the page. */
export function reloadPanels() {
  for (const panel of [...used]) if (panel.node.isConnected) panel.reload();
}

export function cancelPanels() {
  for (const panel of [...used]) panel.cancel();
}
