/**
 * Finds an element that the page is known to have.
 * @template {Element} [T=HTMLElement]
 * @param {string} selector
 * @param {ParentNode} [within]
 * @returns {T}
 */
export function find(selector, within = document) {
  return /** @type {T} */ (within.querySelector(selector));
}

/**
 * Sets an element's text, leaving a selection in it alone if nothing changed.
 * @param {HTMLElement} element
 * @param {string} text
 */
export function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

/**
 * @param {HTMLElement} element
 * @param {string} state
 */
export function setState(element, state) {
  element.dataset.state = state;
  setText(element, state[0].toUpperCase() + state.slice(1));
}

/**
 * Makes a list's rows match items. Rows that stay are reused, so that focus and
 * half-typed answers survive an update.
 * @template T
 * @param {HTMLElement} list
 * @param {string} template the selector of a row's template
 * @param {Map<string, T>} items by key, in order
 * @param {(row: HTMLElement, item: T) => void} fill
 */
export function syncRows(list, template, items, fill) {
  const rows = new Map();
  for (const row of /** @type {HTMLElement[]} */ ([...list.children])) {
    if (items.has(row.dataset.key ?? "")) rows.set(row.dataset.key, row);
    else row.remove();
  }
  const { content } = /** @type {HTMLTemplateElement} */ (find(template));
  let next = list.firstElementChild;
  for (const [key, item] of items) {
    const row = rows.get(key) ?? content.children[0].cloneNode(true);
    row.dataset.key = key;
    if (row === next) next = row.nextElementSibling;
    else list.insertBefore(row, next);
    fill(row, item);
  }
}

let toastTimer = 0;

/** @param {string} text shown for long enough to read it */
export function toast(text) {
  find("#toast").textContent = text;
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => (find("#toast").textContent = ""), 1500 + 60 * text.length);
}
