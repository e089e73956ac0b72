// Requests. Every address is relative, so the console works under a proxy's path prefix.

const TIMEOUT_MS = 60_000;
const TOKEN_KEY = `nextlike token ${location.pathname}`;

/** The server understood and said no, so asking again would not help. */
export class Refusal extends Error {}

export class Locked extends Error {}

// The token lasts as long as the tab, and is never part of a link.
export const getToken = () => sessionStorage.getItem(TOKEN_KEY);
export const setToken = (token) => sessionStorage.setItem(TOKEN_KEY, token);
export const forgetToken = () => sessionStorage.removeItem(TOKEN_KEY);

/** POST the body, or GET if there is none. A failure is thrown with a message that a person can be shown. */
export async function ask(path, body, signal) {
  const token = getToken();
  const request = {
    method: body ? "POST" : "GET",
    headers: { "Content-Type": "application/json", ...(token && { Authorization: `Bearer ${token}` }) },
    body: JSON.stringify(body),
    cache: "no-store",
    signal: AbortSignal.any([AbortSignal.timeout(TIMEOUT_MS), ...(signal ? [signal] : [])]),
  };
  const response = await fetch(path, request).catch((error) => {
    throw new Error(error.name === "TimeoutError" ? "The server took too long." : "The server cannot be reached.");
  });
  const answer = await response.json().catch(() => null); // a proxy's errors are HTML
  if (response.ok && answer) return answer;
  if (response.status === 401) {
    dispatchEvent(new Event("locked"));
    throw new Locked();
  }
  if (response.status === 429) throw new Error("The server is busy.");
  if (response.status < 500 && typeof answer?.detail === "string") throw new Refusal(answer.detail);
  throw new Error(`The server could not answer (status ${response.status}).`);
}
