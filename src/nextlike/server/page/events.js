// What a stored user has done, newest first and by day.

import { button, element, hint } from "./dom.js";
import { describe, itemRow, noteLines } from "./items.js";
import { ask } from "./server.js";

export const AT_FIRST = 25;
const MORE = 200;
const MOST_IN_ANSWER = 1000;
const DAY = new Intl.DateTimeFormat("en-GB", { dateStyle: "long", timeZone: "UTC" });

/** Always from the newest, since events may have come in between. */
export async function loadEvents(user, signal, wanted) {
  const events = [];
  let answer;
  for (let skip = 0; skip < wanted; skip += MOST_IN_ANSWER) {
    answer = await ask("console/events", { user, skip, k: Math.min(wanted - skip, MOST_IN_ANSWER) }, signal);
    events.push(...answer.events);
  }
  return { ...answer, events: await describe(events, signal) };
}

function eventRow(event) {
  const facts = [
    event.event,
    event.rating != null && `★ ${event.rating}`,
    event.quantity != null && `× ${event.quantity.toLocaleString("en")}`,
  ];
  const returned = event.returned && element("span.badge.down", {}, "Returned");
  return itemRow(event, returned, element("span.figure", {}, facts.filter(Boolean).join(" ")));
}

function groupByDay(events) {
  const days = [];
  for (const event of events) {
    const day = event.time ? DAY.format(new Date(event.time)) : "";
    if (days.at(-1)?.day !== day) days.push({ day, rows: [] });
    days.at(-1).rows.push(eventRow(event));
  }
  return days.map(({ day, rows }) => [day && element("h3", {}, day), element("ul.rows", { role: "list" }, rows)]);
}

/** `show(count)` is to show that many, when older ones are asked for. */
export function renderEvents({ events, total, notes }, show) {
  if (!total) return hint("Nothing so far.");
  const text = `Show older (${(total - events.length).toLocaleString("en")} more)`;
  const more = events.length < total && button(".wide", text, "", () => show(events.length + MORE));
  return [noteLines(notes), element("div.scroll", {}, groupByDay(events), more)];
}
