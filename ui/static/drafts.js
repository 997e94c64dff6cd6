// Carries what was typed across a sign-in, which may lead through an identity provider's pages, and back
// to an editor. A draft for a sign-in stays in this tab's storage, and only until the next one is done.
import { countItems, setItemCount } from "./items.js";
import { plainRoot } from "./session.js";

const storageKey = `draft ${plainRoot}`;

/** @typedef {HTMLInputElement | HTMLTextAreaElement | HTMLSelectElement} Field */
/** @typedef {{page: string, open: string | undefined, items: number, values: Record<string, string | boolean>}} Draft */

/** The page's address below /ui/, which is the same in every session. */
const thisPage = () => location.pathname.slice(new URL(document.baseURI).pathname.length) + location.search;

/**
 * @param {Field} field
 * @returns {field is HTMLInputElement}
 */
const isTicked = (field) => ["checkbox", "radio"].includes(field.type);

/** @returns {[string, Field][]} the fields that a reader can type in, each with a key that outlasts the page */
function fields() {
  /** @type {[string, Field][]} */
  const all = [];
  for (const form of document.querySelectorAll("main form[method=post]")) {
    /** @type {NodeListOf<Field>} */
    const own = form.querySelectorAll("input:not([type=hidden], [type=password]), textarea, select");
    own.forEach((field, i) => all.push([`${form.getAttribute("id") ?? form.getAttribute("action")} ${i} ${field.name}`, field]));
  }
  return all;
}

/** @param {Field} field */
function wasChanged(field) {
  if (field instanceof HTMLSelectElement) return true;
  return isTicked(field) ? field.checked !== field.defaultChecked : field.value !== field.defaultValue || field.closest("[data-leave]") !== null;
}

function takeDraft() {
  /** @type {Draft} */
  const draft = { page: thisPage(), open: document.querySelector("form:popover-open")?.getAttribute("id") ?? undefined, items: countItems(), values: {} };
  for (const [key, field] of fields()) {
    if (wasChanged(field)) draft.values[key] = isTicked(field) ? field.checked : field.value;
  }
  return draft;
}

/** @param {Draft} draft */
function putBack(draft) {
  /** @type {import("./dialogs.js").Popover | null} */ (document.getElementById(draft.open ?? ""))?.showPopover();
  setItemCount(draft.items);
  for (const [key, field] of fields()) {
    const value = draft.values[key];
    if (typeof value === "string") field.value = value;
    else if (value !== undefined && isTicked(field)) field.checked = value;
    if (value && field instanceof HTMLTextAreaElement) field.closest("details")?.setAttribute("open", "");
  }
}

/** Leaves for the sign-in page, which says that the session has ended and leads back here. */
export function signInAgain() {
  sessionStorage.setItem(storageKey, JSON.stringify(takeDraft()));
  location.assign(new URL(`sign-in?${new URLSearchParams({ next: thisPage() })}`, document.baseURI));
}

/** Has Back find the text as it is. Browsers keep only what differs from the HTML, and a plan's HTML has the text. */
export function keepForBack() {
  history.replaceState({ draft: takeDraft() }, "");
}

/** Puts back what was typed, if this is the page that it was typed on. */
export function restoreDraft() {
  if (history.state?.draft) {
    putBack(history.state.draft);
    history.replaceState(null, ""); // a reload is to show what is stored
  }
  /** @type {Draft | null} */
  const draft = JSON.parse(sessionStorage.getItem(storageKey) ?? "null");
  if (!draft) return;
  if (Object.keys(draft.values).length > 0) document.getElementById("draft-kept")?.removeAttribute("hidden");
  if (document.documentElement.dataset.session !== "open") return;
  sessionStorage.removeItem(storageKey);
  const bare = (/** @type {string} */ page) => decodeURIComponent(page.split("?")[0]);
  if (bare(draft.page) === bare(thisPage())) putBack(draft);
}
