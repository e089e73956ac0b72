// Rules as the console keeps them, `{kind, ...keys}`, turned into a request's field and into a TOML file.

export const RULE_KEYS = {
  block: ["items", "where"],
  keep: ["items", "where"],
  boost: ["items", "where", "factor", "column"],
  pin: ["items", "where", "rank"],
  cap: ["items", "where", "column", "at_most"],
  new: ["at_least"],
  variety: ["at_most"],
};

export function groupRules(rules) {
  if (!rules.length) return undefined;
  const grouped = {};
  for (const { kind, ...keys } of rules) (grouped[kind] ??= []).push(keys);
  return grouped;
}

/** JSON's numbers, strings and lists are TOML's too, except that TOML wants DEL escaped. */
function writeValue(value) {
  if (Array.isArray(value)) return `[${value.map(writeValue).join(", ")}]`;
  return JSON.stringify(value).replaceAll("\x7f", "\\u007f");
}

export function writeToml(rules) {
  const tables = rules.map(({ kind, ...keys }) => {
    const lines = Object.entries(keys).map(([key, value]) => `${key} = ${writeValue(value)}\n`);
    return `[[${kind}]]\n${lines.join("")}`;
  });
  return tables.join("\n");
}
