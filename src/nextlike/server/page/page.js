// Titles, ids and messages are other people's text: they reach the page through textContent only.

const byId = (id) => document.getElementById(id);
const nameOf = (entry) => entry.title ?? entry.item;
const SETTLE_MS = 80;

let taken = [];
let token = "";

async function ask(path, signal, body) {
  const headers = { "Content-Type": "application/json", ...(token && { Authorization: `Bearer ${token}` }) };
  const response = await fetch(path, { method: body ? "POST" : "GET", headers, signal, body: JSON.stringify(body) });
  const locked = response.status === 401;
  if (path !== "health") {
    byId("sign-in").hidden = !locked;
    document.querySelector("main").hidden = locked;
  }
  if (locked) throw new Error(token ? "That is not the token." : "");
  const answer = await response.json();
  if (!response.ok) throw new Error(answer.detail);
  return answer;
}

function showProblem(text) {
  byId("problem").textContent = text;
  byId("problem").hidden = !text;
}

// Each call cancels the one before, so a late answer never replaces a newer one.
function latestOnly(task) {
  let running;
  return async () => {
    running?.abort();
    const { signal } = (running = new AbortController());
    await new Promise((resolve) => setTimeout(resolve, SETTLE_MS));
    try {
      await task(signal);
      showProblem("");
    } catch (error) {
      if (!signal.aborted) showProblem(error.message);
    }
  };
}

function buttonRow(entry, verb, act) {
  const row = document.createElement("li");
  const button = row.appendChild(document.createElement("button"));
  button.textContent = nameOf(entry);
  button.ariaLabel = `${verb} ${nameOf(entry)}`;
  button.onclick = act;
  return row;
}

function listRow(entry) {
  const row = byId("entry").content.firstElementChild.cloneNode(true);
  row.querySelector(".title").textContent = nameOf(entry);
  row.querySelector(".like").hidden = entry.like == null;
  row.querySelector(".like small").textContent = `${Math.round(100 * entry.like)}% like`;
  row.querySelector("meter").value = entry.like ?? 0;
  row.querySelector(".add").ariaLabel = `Add ${nameOf(entry)}`;
  row.querySelector(".add").onclick = () => setHistory([...taken, entry]);
  return row;
}

function setHistory(entries) {
  taken = entries;
  const rows = taken.map((entry, place) => buttonRow(entry, "Remove", () => setHistory(taken.toSpliced(place, 1))));
  byId("history").replaceChildren(...rows);
  refreshList();
}

const refreshMatches = latestOnly(async (signal) => {
  const { items } = await ask(`search?${new URLSearchParams({ q: byId("search").value, k: 20 })}`, signal);
  byId("matches").replaceChildren(...items.map((entry) => buttonRow(entry, "Add", () => setHistory([...taken, entry]))));
});

const refreshList = latestOnly(async (signal) => {
  const whom = { user: byId("user").value.trim() || null, history: taken.map((entry) => entry.item) };
  const { items, notes } = await ask("recommend", signal, { ...whom, tail: byId("tail").valueAsNumber });
  const rows = items.map(listRow);
  byId("list").replaceChildren(...rows);
  byId("notes").textContent = notes.join(". ");
  if (!whom.user && !taken.length) return;
  for (const [place, { item }] of items.entries()) {
    const causes = (await ask("explain", signal, { ...whom, item, k: 2, reasons: true })).items;
    rows[place].querySelector(".because").textContent = describeCauses(item, causes);
  }
});

function describeCauses(item, causes) {
  const repeat = causes.find((cause) => cause.item === item)?.reason;
  if (repeat) return repeat[0].toUpperCase() + repeat.slice(1);
  return causes.length ? `Because of ${causes.map(nameOf).join(" and ")}` : "No one item of the history raises it";
}

const start = latestOnly(async (signal) => {
  const health = await ask("health", signal);
  const written = new Date(health.modified).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });
  byId("model").textContent = `${health.model}, saved ${written}. ${health.problem ?? ""}`;
  if (!health.tasks.includes("next")) throw new Error("This model makes no lists. Send it rows at POST /predict.");
  refreshMatches();
  refreshList();
});

byId("search").oninput = refreshMatches;
byId("user").oninput = refreshList;
byId("clear").onclick = () => setHistory([]);
byId("tail").oninput = () => {
  byId("tail-value").textContent = byId("tail").valueAsNumber.toFixed(2);
  refreshList();
};
byId("sign-in").onsubmit = (event) => {
  event.preventDefault();
  token = byId("token").value.trim();
  start();
};
start();
