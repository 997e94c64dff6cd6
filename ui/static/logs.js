import { pageOf } from "./live.js";

/** The oldest output goes once the page holds more characters than this. */
const keptLength = 1 << 20;

/** A terminal's colours and cursor movements. */
const escapes = /\x1b\[[0-?]*[ -/]*[@-~]/g;

/** A line that is longer than this is no progress bar, and need not be drawn again as it grows. */
const redrawnLength = 1 << 16;

/**
 * Keeps, of each line, what was written after its last carriage return: a progress bar draws over itself.
 * One at the very end is kept, since what it means depends on what follows.
 * @param {string} text
 */
function overwrite(text) {
  return text.replace(escapes, "").split("\n").map((line, i, lines) => {
    let end = line.length;
    while (line[end - 1] === "\r") end--;
    const shown = line.slice(line.lastIndexOf("\r", end - 1) + 1, end);
    return i === lines.length - 1 && end < line.length ? `${shown}\r` : shown;
  }).join("\n");
}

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
  const lastLine = new Text();
  for (let length = 0, next = await reader.read(); !next.done; next = await reader.read()) {
    const following = atEnd() && getSelection()?.isCollapsed !== false;
    const text = overwrite(lastLine.data + next.value);
    let ended = text.lastIndexOf("\n") + 1;
    if (text.length - ended > redrawnLength) ended = text.length;
    lastLine.data = text.slice(ended);
    if (ended > 0) log.append(text.slice(0, ended));
    log.append(lastLine);
    for (length += ended; length > keptLength && log.firstChild && log.firstChild !== lastLine.previousSibling; ) {
      length -= log.firstChild.nodeValue?.length ?? 0;
      log.firstChild.remove();
    }
    if (place !== null || following) log.scrollTop = place ?? log.scrollHeight;
    if (!atEnd()) place = null;
  }
  log.dataset.problem = "The stream has ended.";
}
