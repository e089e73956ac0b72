// The form that makes one rule. docs/rules.md says what each kind means.

import { element, field, select } from "./dom.js";
import { itemRow, list, nameOf, removeButton } from "./items.js";
import { Panel } from "./panel.js";
import { Search } from "./search.js";

// `names`: it is about chosen items. `column`: it takes any column, or one of numbers. `number`: key, label, default.
const FORMS = [
  { kind: "block", text: "Block: never show these", names: true },
  { kind: "keep", text: "Keep: show only these", names: true },
  { kind: "boost", text: "Boost these", names: true, number: ["factor", "Factor (below 1 lowers them)", 2] },
  { kind: "boost", text: "Boost by a column, such as margin", column: "numeric" },
  { kind: "pin", text: "Pin one of these at a rank", names: true, number: ["rank", "Rank", 1] },
  { kind: "cap", text: "Cap these", names: true, number: ["at_most", "At most", 2] },
  { kind: "cap", text: "Cap each value of a column", column: "any", number: ["at_most", "At most", 2] },
  { kind: "new", text: "New: some that they never had", number: ["at_least", "At least", 3] },
  { kind: "variety", text: "Variety: fewer near-duplicates", number: ["at_most", "At most", 2] },
];
const SIGNS = [
  ["=", "is"],
  ["!=", "is not"],
  ["<=", "is at most"],
  [">=", "is at least"],
  ["<", "is under"],
  [">", "is over"],
];
const COUNT_LIMITS = { min: 1, max: 1000, step: 1 };
const FACTOR_LIMITS = { min: 0.000001, max: 1000000, step: "any" };

const listChoices = (columns) => columns.map(({ name }) => [name, name]);

/** `add(rule)` throws, with a message, if the rule is refused. */
export function makeRuleForm(log, words, add) {
  const columnsOf = (form) => {
    const numeric = log.columns.filter((column) => column.numeric);
    return form.column === "numeric" ? numeric : [...log.columns.filter((column) => !column.numeric), ...numeric];
  };
  const forms = FORMS.filter((form) => !form.column || columnsOf(form).length);
  const kind = select(forms.map((form, place) => [place, form.text]));
  const selection = makeSelection(log, words);
  const settings = element("div.inline");
  const problem = element("p.problem", { role: "alert" });
  const submit = element("button.primary.wide", {}, "Try this rule");
  const node = element("form.stack", {}, field("Kind of rule", kind), selection.node, settings, problem, submit);
  let readRule;

  kind.onchange = () => {
    const form = forms[kind.selectedIndex];
    const [key, label, value] = form.number ?? [];
    const limits = key === "factor" ? FACTOR_LIMITS : COUNT_LIMITS;
    const number = key && element("input", { type: "number", required: true, ...limits, value });
    const column = form.column && select(listChoices(columnsOf(form)));
    const fields = [column && field("Column", column), number && field(label, number)];
    settings.replaceChildren(...fields.filter(Boolean));
    selection.node.hidden = !form.names;
    problem.textContent = "";
    readRule = () => ({
      kind: form.kind,
      ...(form.names && selection.read()),
      ...(column && { column: column.value }),
      ...(number && { [key]: number.valueAsNumber }),
    });
  };
  kind.onchange();

  node.onsubmit = async (event) => {
    event.preventDefault();
    problem.textContent = "";
    try {
      await add(readRule());
      selection.clear();
    } catch (error) {
      problem.textContent = error.message;
      problem.scrollIntoView({ block: "nearest" });
    }
  };
  return { node, update: selection.update };
}

/** The items that a rule is about: picked one by one, or by a condition on a column. */
function makeSelection(log, words) {
  const picker = makePicker(words);
  const condition = log.columns.length > 0 && makeCondition(log.columns);
  const way = select([
    ["items", "By name"],
    ["where", "By a condition"],
  ]);
  way.onchange = () => {
    picker.node.hidden = way.value !== "items";
    if (condition) condition.node.hidden = way.value !== "where";
  };
  way.onchange();
  const choice = condition && field(`Which ${words.item}s`, way);
  return {
    node: element("div.stack", {}, choice, picker.node, condition?.node),
    read: () => (way.value === "items" ? picker.read() : condition.read()),
    clear: picker.clear,
    update: picker.update,
  };
}

function makePicker(words) {
  const chosen = new Map();
  const panel = new Panel();
  const choose = (entry) => change(() => chosen.set(entry.item, entry));
  const search = new Search(`Choose ${words.item}s`, choose, "rule");
  const makeRow = (entry) => itemRow(entry, removeButton(nameOf(entry), () => change(() => chosen.delete(entry.item))));

  function change(edit) {
    edit();
    panel.show([...chosen.keys()], () => list("ul.chosen", [...chosen.values()].map(makeRow), "None is chosen yet."));
  }
  function read() {
    if (!chosen.size) throw new Error(`Choose at least one ${words.item}, with its + button.`);
    return { items: [...chosen.keys()] };
  }
  const clear = () => change(() => chosen.clear());
  clear();
  return { node: element("div", {}, search.node, panel.node), read, clear, update: (state) => search.update(state) };
}

function makeCondition(columns) {
  const column = select(listChoices(columns));
  const sign = select(SIGNS);
  const value = element("input", { autocomplete: "off", maxLength: 1000 });
  const examples = element("datalist", { id: "examples" });
  value.setAttribute("list", examples.id);
  column.onchange = () => {
    const chosen = columns[column.selectedIndex];
    sign.value = chosen.numeric ? "<=" : "=";
    examples.replaceChildren(...chosen.examples.map((example) => element("option", { value: example })));
  };
  column.onchange();

  function read() {
    if (!value.value.trim()) throw new Error("Give the condition a value.");
    return { where: [`${column.value}${sign.value}${value.value.trim()}`] };
  }
  const fields = [field("Column", column), field("Comparison", sign), field("Value", value)];
  return { node: element("div.inline", {}, fields, examples), read };
}
