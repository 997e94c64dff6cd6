// What the reader does to a page. Events are caught at the document, so they
// also reach whatever a refresh brings in.
import { drawCharts } from "./charts.js";
import { restoreDraft } from "./drafts.js";
import { fieldsOf, hideToast, send } from "./forms.js";
import "./items.js";
import { isLive, keepFresh, refresh } from "./live.js";
import { followLog } from "./logs.js";
import { watchPulse } from "./pulse.js";
import { plainRoot, resumeSession } from "./session.js";

/**
 * Shows another view of the same page, under its own address.
 * @param {string | URL} url
 * @param {boolean} replace
 */
function view(url, replace) {
  history[replace ? "replaceState" : "pushState"](null, "", url);
  hideToast();
  refresh();
}

/** @param {HTMLFormElement} form a form whose fields are parameters of the page */
function filter(form) {
  const url = new URL(location.href);
  for (const name of ["page", "search"]) url.searchParams.delete(name);
  fieldsOf(form).forEach((value, name) => (value ? url.searchParams.set(name, value) : url.searchParams.delete(name)));
  view(url, true);
}

function switchTheme() {
  const root = document.documentElement;
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  const theme = (root.dataset.theme || system) === "dark" ? "light" : "dark";
  root.dataset.theme = theme === system ? "" : theme;
  // A cookie lets the server draw the next page in this theme, with no flash of the other.
  document.cookie = `caravan-theme=${root.dataset.theme}; path=${plainRoot}; max-age=31536000; samesite=lax`;
}

document.addEventListener("submit", (event) => {
  const form = event.target;
  // The browser itself must send a form that sets a cookie, since the answer leads to another session's address.
  if (!(form instanceof HTMLFormElement) || event.defaultPrevented || form.hasAttribute("data-native")) return;
  if (form.getAttribute("method") === "post") {
    event.preventDefault();
    send(form, /** @type {SubmitEvent} */ (event).submitter);
  } else if (!form.hasAttribute("data-leave")) {
    event.preventDefault();
    filter(form);
  }
});

let typing = 0;
document.addEventListener("input", ({ target }) => {
  const form = target instanceof Element ? target.closest("form") : null;
  if (form?.id === "editor") {
    // The plan was of other text.
    document.getElementById("plan")?.remove();
    document.getElementById("no-plan")?.removeAttribute("hidden");
  } else if (form?.method === "get") {
    clearTimeout(typing);
    typing = setTimeout(() => form.requestSubmit(), 150);
  }
});

document.addEventListener("click", (event) => {
  const target = event.target instanceof Element ? event.target.closest("#theme, a[data-stay]") : null;
  if (target?.id === "theme") {
    switchTheme();
  } else if (target instanceof HTMLAnchorElement && !(event.ctrlKey || event.metaKey || event.shiftKey)) {
    event.preventDefault();
    view(target.href, false);
  }
});

let lastKey = "";
document.addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || document.activeElement?.matches("input, textarea, select")) return;
  if (document.querySelector("form:popover-open")) return;
  const search = document.querySelector("input[type=search]");
  if (event.key === "/" && search instanceof HTMLElement) {
    event.preventDefault();
    search.focus();
  } else if (lastKey === "g") {
    [...document.querySelectorAll("a")].find((link) => link.dataset.key === event.key)?.click();
  }
  lastKey = event.key;
});

addEventListener("popstate", async () => {
  if (!isLive()) return;
  await refresh();
  /** @type {HTMLFormElement | null} */ (document.querySelector("form.filters"))?.reset();
});

if (!resumeSession()) {
  for (const start of [drawCharts, followLog]) {
    document.addEventListener("shown", start);
    start();
  }
  restoreDraft();
  keepFresh();
  watchPulse();
}
