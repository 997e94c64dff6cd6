/**
 * Makes an element like another by changing only what differs, so that what the
 * reader has done to it (scroll, focus, typing, an open dialog) survives.
 * Children are matched by id, and otherwise by position.
 * @param {Element} live
 * @param {Element} fresh
 */
export function morph(live, fresh) {
  // An open dialog stays as it was read, since that is what its reader is about to agree to.
  if (live.isEqualNode(fresh) || live.matches("form:popover-open")) return;
  const readersOwn = (/** @type {string} */ name) => ["open", "aria-busy", "data-problem"].includes(name);
  for (const name of live.getAttributeNames()) {
    if (!fresh.hasAttribute(name) && !readersOwn(name)) live.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (live.getAttribute(name) !== value && !readersOwn(name)) live.setAttribute(name, value);
  }
  if (!live.hasAttribute("data-keep")) morphChildren(live, fresh);
}

/** @param {Node} node */
const keyOf = (node) => (node instanceof Element && node.getAttribute("id")) || "";

/**
 * @param {Element} live
 * @param {Element} fresh
 */
function morphChildren(live, fresh) {
  /** @type {Map<string, ChildNode[]>} */
  const spare = new Map();
  const kindOf = (/** @type {Node} */ node) => `${node.nodeName}#${keyOf(node)}`;
  for (const child of [...live.childNodes].reverse()) {
    const alike = spare.get(kindOf(child));
    if (alike) alike.push(child);
    else spare.set(kindOf(child), [child]);
  }
  const wanted = [...fresh.childNodes].map((model) => {
    const child = spare.get(kindOf(model))?.pop();
    if (child instanceof Element && model instanceof Element) morph(child, model);
    else if (child && child.nodeValue !== model.nodeValue) child.nodeValue = model.nodeValue;
    return child ?? model;
  });
  for (const alike of spare.values()) alike.forEach((child) => child.remove());

  // Moving an element resets its scroll and closes its dialog, so text gives way to elements.
  let next = live.firstElementChild;
  for (const child of wanted) {
    if (child === next) next = next.nextElementSibling;
    else if (child instanceof Element) live.insertBefore(child, next);
  }
  /** @type {ChildNode | null} */
  let after = null;
  for (const child of wanted.reverse()) {
    if (child.parentNode !== live || child.nextSibling !== after) {
      if (!(child instanceof Element)) live.insertBefore(child, after);
    }
    after = child;
  }
}
