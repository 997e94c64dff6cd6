// Keeps the page up to date by fetching it again. The server is the only renderer.
import { signInAgain } from "./drafts.js";
import { morph } from "./morph.js";
import { setPageState } from "./pulse.js";

/** A page is fetched this often, or less if the server takes over a tenth of that to answer. */
const intervalMS = 1500;
const patienceMS = 30_000;

/** Counts requests, so that an old answer never replaces a newer one. */
let latest = 0;
let acting = 0;

export const isLive = () => document.querySelector("main[data-live]") !== null;

/** @param {Response} reply */
export async function pageOf(reply) {
  return new DOMParser().parseFromString(await reply.text(), "text/html");
}

/** @param {Document} fresh */
export function show(fresh) {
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
    if (reply.redirected) return new URL(reply.url).pathname.endsWith("/sign-in") ? signInAgain() : location.assign(reply.url);
    // What was last known is worth more than an error that may pass.
    if (reply.status >= 500 || !fresh.getElementById("main")) return setPageState("Reconnecting", "bad");
    show(fresh);
    if (isLive()) setPageState("Live", "good");
  } catch {
    if (request === latest) setPageState("Reconnecting", "bad");
  }
}

/**
 * Runs an action, during which no refresh starts and none that has started is shown.
 * @template T
 * @param {() => Promise<T>} action
 */
export async function withoutRefreshes(action) {
  latest++;
  acting++;
  try {
    return await action();
  } finally {
    acting--;
  }
}

/** Refreshes for as long as the page is live, except while it is hidden or its text is being selected. */
export async function keepFresh() {
  if (isLive()) setPageState("Live", "good");
  for (let tookMS = 0; ; ) {
    await new Promise((wake) => setTimeout(wake, Math.min(Math.max(intervalMS, 10 * tookMS), 10_000)));
    if (document.hidden) await new Promise((wake) => document.addEventListener("visibilitychange", wake, { once: true }));
    if (!isLive()) return setPageState("", "");
    const start = performance.now();
    if (getSelection()?.isCollapsed === false) setPageState("Paused", "wait");
    else if (!acting) await refresh();
    tookMS = performance.now() - start;
  }
}

// An outage that begins or ends changes what there is to show.
document.addEventListener("outage", () => {
  if (isLive() && !acting) refresh();
});
