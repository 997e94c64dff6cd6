import { pageOf } from "./live.js";

/** The oldest output goes once the page holds more characters than this. */
const keptLength = 1 << 20;

/** A terminal's colours and cursor movements. */
const escapes = /\x1b\[[0-?]*[ -/]*[@-~]/g;

/** @type {WeakSet<Element>} */
const followed = new WeakSet();

/** Streams into the page's log, if it has one that is not being followed yet. */
export async function followLog() {
  const log = document.getElementById("log");
  if (!log?.dataset.source || followed.has(log) || document.hidden) return;
  followed.add(log);
  // A browser opens six connections to a host, so six forgotten tabs would block every other page.
  const stream = new AbortController();
  document.addEventListener("visibilitychange", () => stream.abort(), { once: true });
  try {
    const reply = await fetch(log.dataset.source, { signal: stream.signal });
    if (reply.ok && reply.body) return await pour(reply.body, log);
    log.dataset.problem = (await pageOf(reply)).getElementById("problem")?.textContent ?? `The agent answered ${reply.status}.`;
    if (reply.status < 500) return;
  } catch {
    if (!stream.signal.aborted) log.dataset.problem = "The connection was lost. Trying again…";
  }
  followed.delete(log); // the next refresh starts over
}

/**
 * @param {ReadableStream} body
 * @param {HTMLElement} log
 */
async function pour(body, log) {
  const reader = body.pipeThrough(new TextDecoderStream()).getReader();
  const atEnd = () => log.scrollTop + log.clientHeight >= log.scrollHeight - 24;
  // A reader who had scrolled up is put back there when the stream starts over.
  let place = atEnd() ? null : log.scrollTop;
  log.replaceChildren();
  delete log.dataset.problem;
  for (let length = 0, next = await reader.read(); !next.done; next = await reader.read()) {
    const following = atEnd() && getSelection()?.isCollapsed !== false;
    const text = next.value.replace(escapes, "");
    log.append(text);
    for (length += text.length; length > keptLength && log.firstChild && log.firstChild !== log.lastChild; ) {
      length -= log.firstChild.nodeValue?.length ?? 0;
      log.firstChild.remove();
    }
    if (place !== null || following) log.scrollTop = place ?? log.scrollHeight;
    if (!atEnd()) place = null;
  }
  log.dataset.problem = "The stream has ended.";
}
