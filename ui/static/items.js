// Adds and removes the rows of a variable's form, whose last row arrives blank.
const items = document.getElementById("items");
const blank = items?.lastElementChild?.cloneNode(true);
const add = document.getElementById("add-item");

add?.addEventListener("click", () => {
  if (!items || !blank) return;
  items.append(blank.cloneNode(true));
  items.lastElementChild?.querySelector("input")?.focus();
});

items?.addEventListener("click", ({ target }) => {
  if (!(target instanceof HTMLButtonElement)) return;
  target.closest(".item")?.remove();
  add?.focus();
});

export {};
