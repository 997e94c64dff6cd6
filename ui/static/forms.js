// Posts forms without leaving the page. What was typed then outlasts any refusal, and the browser's
// history holds no request that Back would send again.
import { clearRefusal, showRefusal } from "./dialogs.js";
import { keepForBack, signInAgain } from "./drafts.js";
import { pageOf, refresh, show, withoutRefreshes } from "./live.js";

/** @typedef {import("./dialogs.js").Popover} Popover */

/** A toast goes after this long, if nothing has made it go before. */
const toastMS = 15_000;

const toast = /** @type {Popover} */ (document.getElementById("toast"));
let toastTimer = 0;
/** @type {Element | null} the form that the toast is about */
let toastCause = null;

export function hideToast() {
  if (toast.matches(":popover-open")) toast.hidePopover();
}

/**
 * @param {HTMLFormElement} form
 * @param {string} problem
 * @param {string} [fieldName]
 */
function complain(form, problem, fieldName) {
  if (form.matches(":popover-open")) return showRefusal(form, problem, fieldName);
  toast.textContent = problem;
  toastCause = form;
  toast.showPopover();
  clearTimeout(toastTimer);
  toastTimer = setTimeout(hideToast, toastMS);
}

document.addEventListener("outage", () => {
  if (document.getElementById("outage")?.hidden) hideToast();
});
document.addEventListener("shown", () => {
  if (!toastCause?.isConnected) hideToast();
});
document.addEventListener("input", ({ target }) => {
  const form = target instanceof Element ? target.closest("form") : null;
  if (form) clearRefusal(form);
  if (form === toastCause) hideToast();
});

/**
 * @param {HTMLFormElement} form
 * @param {HTMLElement | null} [submitter]
 */
export function fieldsOf(form, submitter) {
  const fields = new URLSearchParams([...new FormData(form)].map(([name, value]) => [name, String(value)]));
  if (submitter instanceof HTMLButtonElement && submitter.name) fields.append(submitter.name, submitter.value);
  return fields;
}

/**
 * Sends a form, and shows what comes of it. The answer to one marked data-leave may be a page of its
 * own, such as the editor with a plan.
 * @param {HTMLFormElement} form
 * @param {HTMLElement | null} submitter
 * @returns {Promise<boolean>} whether the browser is going to another page
 */
async function post(form, submitter) {
  const fields = fieldsOf(form, submitter);
  const url = submitter?.getAttribute("formaction") ?? form.getAttribute("action") ?? location.href;
  const reply = await fetch(url, { method: "POST", body: fields });
  const fresh = await pageOf(reply);
  if (fresh.documentElement.dataset.session === "lost") {
    signInAgain();
    return true;
  }
  const leaves = form.hasAttribute("data-leave");
  if (!reply.redirected && leaves && fresh.getElementById("main") && !fresh.getElementById("error")) {
    if (form.matches(":popover-open")) /** @type {Popover} */ (/** @type {HTMLElement} */ (form)).hidePopover();
    show(fresh);
    if (form.id !== "editor") form.reset(); // to what the answer has, whose rows may have moved
    /** @type {HTMLElement | null} */ (document.querySelector("main [autofocus]"))?.focus();
    document.getElementById("problem")?.scrollIntoView({ block: "nearest" });
    return false;
  }
  if (!reply.redirected && !reply.ok) {
    const problem = fresh.getElementById("problem");
    complain(form, problem?.textContent ?? `The agent answered ${reply.status}.`, problem?.dataset.field);
    return false;
  }
  if (form.hasAttribute("data-remember")) localStorage.setItem(form.id, String(fields));
  if (leaves || decodeURI(new URL(reply.url).pathname) !== decodeURI(location.pathname)) {
    if (form.id === "editor") keepForBack();
    location.assign(reply.url);
    return true;
  }
  if (form.matches(":popover-open")) /** @type {Popover} */ (/** @type {HTMLElement} */ (form)).hidePopover();
  await refresh();
  form.reset();
  return false;
}

/**
 * @param {HTMLFormElement} form
 * @param {HTMLElement | null} submitter
 */
export async function send(form, submitter) {
  if (form.ariaBusy) return;
  form.ariaBusy = "true";
  hideToast();
  clearRefusal(form);
  try {
    if (await withoutRefreshes(() => post(form, submitter))) return; // it stays busy until the page is gone
  } catch {
    complain(form, "The agent cannot be reached, so the action may or may not have happened.");
  }
  form.ariaBusy = null;
}

// Back may bring a page from the browser's memory, just as it was left.
addEventListener("pageshow", () => document.querySelectorAll("form[aria-busy]").forEach((form) => (form.ariaBusy = null)));
