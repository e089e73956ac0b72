// A shop's words, or a media service's, by the kind of log.

const SHOP = {
  user: "customer",
  item: "product",
  events: "Purchases",
  event: "purchase",
  again: "Buy again",
  together: "Bought with it",
  take: "buy",
  taken: "bought",
};
const MEDIA = {
  user: "user",
  item: "item",
  events: "History",
  event: "event",
  again: "Pick again",
  together: "Picked with it",
  take: "pick",
  taken: "picked",
};

const FUNNEL = { ...SHOP, events: MEDIA.events, event: MEDIA.event }; // it has views too

export function chooseWords(log) {
  if (!log.orders) return MEDIA;
  return log.event_types.length ? FUNNEL : SHOP;
}

export const capitalise = (text) => text.charAt(0).toUpperCase() + text.slice(1);

export const count = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;

export function percent(share) {
  if (share < 0.001) return "<0.1%";
  if (share > 0.99) return ">99%";
  return `${(100 * share).toFixed(share < 0.1 ? 1 : 0)}%`;
}
