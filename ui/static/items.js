// The rows of a variable's form, which the reader adds and removes.

export const countItems = () => document.querySelectorAll(".item").length;

/** @returns {Element | null | undefined} the new row */
function addItem() {
  const blank = /** @type {HTMLTemplateElement | null} */ (document.getElementById("blank-item"));
  const items = document.querySelector(".items");
  if (blank) items?.append(blank.content.cloneNode(true));
  return items?.lastElementChild;
}

/**
 * Gives the form as many rows as a draft of it had.
 * @param {number} count
 */
export function setItemCount(count) {
  const rows = [...document.querySelectorAll(".item")];
  for (const row of rows.slice(count)) row.remove();
  for (let i = rows.length; i < count; i++) addItem();
}

document.addEventListener("click", ({ target }) => {
  if (!(target instanceof HTMLButtonElement)) return;
  const row = target.closest(".item");
  if (target.id === "add-item") {
    addItem()?.querySelector("input")?.focus();
  } else if (row) {
    row.remove();
    document.getElementById("add-item")?.focus();
  }
});
