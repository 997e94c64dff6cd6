// Says whether what the page shows can be trusted. It asks a route of its own, since a page's reads
// wait for an election, or for a frozen server, much longer than a reader should be left in the dark.

/** With these, an outage shows within four seconds of the servers noticing it. */
const intervalMS = 1000;
const patienceMS = 2800;

/** @typedef {{Title: string, Detail: string}} Outage */

/** @type {Outage} */
let outage = { Title: "", Detail: "" };
let pageState = { text: "", tone: "" };

function draw() {
  const { text, tone } = outage.Title ? { text: outage.Title, tone: "bad" } : pageState;
  const status = document.getElementById("pulse");
  if (!status || status.textContent === text) return;
  status.textContent = text;
  if (tone) status.className = tone;
  else status.removeAttribute("class");
}

/**
 * Sets what is said of the page's own refreshes while there is no outage.
 * @param {string} text
 * @param {string} tone
 */
export function setPageState(text, tone) {
  pageState = { text, tone };
  draw();
}

/**
 * @param {string} url
 * @returns {Promise<Outage>}
 */
async function ask(url) {
  const patience = new AbortController();
  const timer = setTimeout(() => patience.abort(), patienceMS);
  try {
    const reply = await fetch(url, { signal: patience.signal });
    if (reply.ok) return await reply.json();
    return { Title: "Not answering", Detail: "The agent that serves this page cannot reach the servers." };
  } catch {
    return { Title: "Not answering", Detail: "The agent that serves this page is silent, so the page may be out of date." };
  } finally {
    clearTimeout(timer);
  }
}

/** Watches for as long as the page is open. The document gets an "outage" event when one begins, changes or ends. */
export async function watchPulse() {
  const banner = document.getElementById("outage");
  while (banner?.dataset.source) {
    const found = await ask(banner.dataset.source);
    if (found.Title !== outage.Title || found.Detail !== outage.Detail) {
      outage = found;
      banner.hidden = !outage.Title;
      banner.replaceChildren(Object.assign(document.createElement("b"), { textContent: outage.Title }), ` ${outage.Detail}`);
      draw();
      document.dispatchEvent(new Event("outage"));
    }
    await new Promise((wake) => setTimeout(wake, intervalMS));
    if (document.hidden) await new Promise((wake) => document.addEventListener("visibilitychange", wake, { once: true }));
  }
}
