// A dialog is a form that is a popover, or a phone's menu. This makes it modal, and makes one press of a
// button one action.

/** @typedef {HTMLElement & {showPopover(): void, hidePopover(): void}} Popover */

/** After a press the page may change under the pointer, so its controls take no click for this long. */
const settlingMS = 500;

let settling = 0;

function settle() {
  document.body.toggleAttribute("data-settling", true);
  clearTimeout(settling);
  settling = setTimeout(() => document.body.removeAttribute("data-settling"), settlingMS);
}

/** @returns {Popover | null} */
const openDialog = () => document.querySelector("form:popover-open, #sections:popover-open");

/**
 * The style sheet stretches an open dialog over the window, so that nothing behind it can be pressed.
 * @param {MouseEvent} event
 */
function isOnBackdrop({ target, clientX, clientY }) {
  const dialog = openDialog();
  if (!dialog || target !== dialog) return false;
  const box = dialog.getBoundingClientRect();
  return clientX < box.left || clientX > box.right || clientY < box.top || clientY > box.bottom;
}

/** A drag that selects text may end on the backdrop, and is no click on it. */
let pressedBackdrop = false;
document.addEventListener("pointerdown", (event) => (pressedBackdrop = isOnBackdrop(event)));

document.addEventListener("click", (event) => {
  const isSecond = event.detail > 1 || document.body.hasAttribute("data-settling");
  const button = event.target instanceof Element ? event.target.closest("button") : null;
  if (pressedBackdrop && isOnBackdrop(event) && !isSecond) {
    openDialog()?.hidePopover();
    settle();
  } else if (button && event.detail > 0 && (button.hasAttribute("popovertarget") || button.form?.getAttribute("method") === "post")) {
    if (isSecond) event.preventDefault();
    else settle();
  }
}, true);

document.addEventListener("keydown", (event) => {
  const dialog = openDialog();
  if (!dialog || event.key !== "Tab") return;
  /** @type {NodeListOf<HTMLElement>} */
  const controls = dialog.querySelectorAll("a[href], button, input:not([type=hidden]), select, textarea, summary");
  const stops = [...controls];
  if (event.shiftKey) stops.reverse();
  if (dialog.contains(document.activeElement) && document.activeElement !== stops[stops.length - 1]) return;
  event.preventDefault();
  stops[0]?.focus();
});

/** @param {Element} form */
export function clearRefusal(form) {
  form.querySelector(".refusal")?.remove();
  form.querySelector("[aria-invalid]")?.removeAttribute("aria-invalid");
}

/**
 * Says in an open dialog why it was refused: beside the field of that name, or else above its buttons.
 * @param {HTMLFormElement} form
 * @param {string} problem
 * @param {string | undefined} fieldName
 */
export function showRefusal(form, problem, fieldName) {
  const note = Object.assign(document.createElement("p"), { className: "refusal", textContent: problem });
  note.setAttribute("role", "alert");
  const field = form.elements.namedItem(fieldName ?? "");
  if (field instanceof HTMLElement) {
    field.setAttribute("aria-invalid", "true");
    field.after(note);
    field.focus();
  } else {
    form.insertBefore(note, form.querySelector(":scope > footer"));
  }
}

/** @param {HTMLFormElement} form a form that starts from what it was last sent with, but for the fields marked data-forget */
function recall(form) {
  const stored = localStorage.getItem(form.id);
  if (stored === null) return;
  const fields = new URLSearchParams(stored);
  for (const input of form.querySelectorAll("input")) {
    if (input.hasAttribute("data-forget")) continue;
    if (input.type === "checkbox") input.checked = fields.has(input.name);
    else input.value = fields.get(input.name) ?? "";
  }
}

document.addEventListener("beforetoggle", ({ target: form }) => {
  if (!(form instanceof HTMLFormElement) || form.matches(":popover-open")) return;
  clearRefusal(form);
  if (form.hasAttribute("data-reset")) form.reset();
  if (form.hasAttribute("data-remember")) recall(form);
}, true);
