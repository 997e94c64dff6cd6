// Keeps the page up to date by fetching it again. The server is the only renderer.
import { morph } from "./morph.js";

/** A page is fetched this often, or less if the server takes over a tenth of that to answer. */
const intervalMS = 1500;
const patienceMS = 30_000;

/** Counts requests, so that an old answer never replaces a newer one. */
let latest = 0;
let acting = 0;

/**
 * @param {string} text
 * @param {string} tone
 */
function pulse(text, tone) {
  const status = document.getElementById("pulse");
  if (status && status.textContent !== text) Object.assign(status, { textContent: text, className: tone });
}

/** @param {Response} reply */
export async function pageOf(reply) {
  return new DOMParser().parseFromString(await reply.text(), "text/html");
}

/** @param {Document} fresh */
function show(fresh) {
  const focused = document.activeElement;
  for (const id of ["main", "sections"]) {
    const [live, model] = [document.getElementById(id), fresh.getElementById(id)];
    if (live && model) morph(live, model);
  }
  if (focused instanceof HTMLElement && focused !== document.activeElement) focused.focus({ preventScroll: true });
  document.title = fresh.title;
  document.dispatchEvent(new Event("shown"));
}

/** Fetches the page at the address bar, and shows it. */
export async function refresh() {
  const request = ++latest;
  const patience = new AbortController();
  setTimeout(() => patience.abort(), patienceMS);
  try {
    const reply = await fetch(location.href, { signal: patience.signal });
    const fresh = await pageOf(reply);
    if (request !== latest) return;
    if (reply.redirected) return location.assign(reply.url); // to sign in again
    // What was last known is worth more than an error that may pass.
    if (reply.status >= 500 || !fresh.getElementById("main")) return pulse("Reconnecting", "bad");
    show(fresh);
    pulse("Live", "good");
  } catch {
    pulse("Reconnecting", "bad");
  }
}

/**
 * Sends an action, and shows the page that it leads to.
 * @param {string} url
 * @param {URLSearchParams} fields
 * @returns {Promise<string>} what went wrong, if anything did
 */
export async function act(url, fields) {
  latest++;
  acting++;
  try {
    const reply = await fetch(url, { method: "POST", body: fields });
    const fresh = await pageOf(reply);
    if (!reply.ok && !reply.redirected) return fresh.getElementById("problem")?.textContent ?? `The agent answered ${reply.status}.`;
    if (decodeURI(new URL(reply.url).pathname) === decodeURI(location.pathname)) await refresh();
    else location.assign(reply.url);
    return "";
  } catch {
    return "The agent cannot be reached, so the action may or may not have happened.";
  } finally {
    acting--;
  }
}

/** Refreshes for as long as the page is live, except while it is hidden or its text is being selected. */
export async function keepFresh() {
  let tookMS = 0;
  while (document.querySelector("main[data-live]")) {
    if (!tookMS) pulse("Live", "good");
    await new Promise((wake) => setTimeout(wake, Math.min(Math.max(intervalMS, 10 * tookMS), 10_000)));
    if (document.hidden) await new Promise((wake) => document.addEventListener("visibilitychange", wake, { once: true }));
    const start = performance.now();
    if (getSelection()?.isCollapsed === false) pulse("Paused", "wait");
    else if (!acting) await refresh();
    tookMS = performance.now() - start + 1;
  }
  pulse("", "");
}
