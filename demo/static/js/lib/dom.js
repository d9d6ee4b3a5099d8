// DOM helpers. Strings are only ever inserted as text nodes, never parsed as markup.

/**
 * Falsy children are skipped, so that `condition && child` can be listed.
 * @typedef {Node | string | false | null | undefined | Children} Child
 */
/** @typedef {Child[]} Children */
/** @typedef {Record<string, string | number | boolean | null | undefined>} Attributes */

/**
 * Create an element. An attribute that is `true` is set without a value; `false` and `null` omit it.
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Attributes} attributes
 * @param {Children} children
 */
export function createElement(tag, attributes = {}, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (value === null || value === undefined || value === false) continue;
    element.setAttribute(name, value === true ? "" : String(value));
  }
  replaceChildren(element, children);
  return element;
}

/**
 * @param {Element} element
 * @param {Children} children
 */
export function replaceChildren(element, ...children) {
  element.replaceChildren(...flattenChildren(children));
}

/**
 * @param {Child} child
 * @returns {(Node | string)[]}
 */
function flattenChildren(child) {
  if (Array.isArray(child)) return child.flatMap(flattenChildren);
  return child ? [child] : [];
}

/**
 * @param {string} label
 * @param {() => unknown} onClick
 * @param {Attributes} attributes
 */
export function createButton(label, onClick, attributes = {}) {
  const button = createElement("button", { type: "button", ...attributes }, label);
  button.addEventListener("click", () => onClick());
  return button;
}

/**
 * Replace the options of `select`. The first is selected if none has `selectedValue`.
 * @param {HTMLSelectElement | HTMLDataListElement} select
 * @param {string[][]} options Pairs of value and label.
 * @param {string | null} [selectedValue]
 */
export function setOptions(select, options, selectedValue) {
  replaceChildren(
    select,
    options.map(([value, label]) =>
      createElement("option", { value, selected: value === selectedValue }, label),
    ),
  );
}

/** @type {WeakMap<HTMLSelectElement, string>} */
const defaultValues = new WeakMap();

/**
 * Replace the options of `select`, and keep the user's choice if it is still one of them. While the user has
 * not changed the selection, it follows `defaultValue`.
 * @param {HTMLSelectElement} select
 * @param {string[][]} options Pairs of value and label.
 * @param {string | null} [defaultValue]
 */
export function refreshOptions(select, options, defaultValue) {
  const { value } = select;
  const isChosen = defaultValues.has(select) && defaultValues.get(select) !== value;
  setOptions(select, options, defaultValue);
  if (isChosen && options.some(([optionValue]) => optionValue === value)) select.value = value;
  else defaultValues.set(select, select.value);
}

/**
 * Find the elements of an HTML template by `data-part`. Throws if one is missing or has another type.
 * @template {Record<string, new () => HTMLElement>} Schema
 * @param {ParentNode} root
 * @param {Schema} schema The element class for each part name.
 * @returns {{[Name in keyof Schema]: InstanceType<Schema[Name]>}}
 */
export function queryParts(root, schema) {
  const entries = Object.entries(schema).map(([name, elementClass]) => {
    const element = root.querySelector(`[data-part="${name}"]`);
    if (!(element instanceof elementClass)) {
      throw new TypeError(`The template has no ${elementClass.name} with data-part="${name}".`);
    }
    return [name, element];
  });
  return Object.fromEntries(entries);
}

/** @type {WeakMap<Element, string>} */
const renderedStates = new WeakMap();

/**
 * Replace the children of `element` only if `state` differs from the previous call's, so that polling
 * does not reset the focus, the text selection or an open menu.
 * @param {Element} element
 * @param {unknown} state Everything that `render` depends on. Compared as JSON.
 * @param {() => Child} render
 */
export function renderIfChanged(element, state, render) {
  const serializedState = JSON.stringify([state]);
  if (renderedStates.get(element) === serializedState) return;
  replaceChildren(element, render());
  renderedStates.set(element, serializedState);
}

/**
 * A list that keeps one view per key between renders, so that an update does not detach its items.
 * @template Item
 */
export class KeyedList {
  /** @type {Map<string, {element: HTMLElement, render: (item: Item) => void}>} */
  #views = new Map();
  #container;
  #getKey;
  #createView;

  /**
   * @param {Element} container
   * @param {(item: Item) => string} getKey
   * @param {() => {element: HTMLElement, render: (item: Item) => void}} createView
   */
  constructor(container, getKey, createView) {
    this.#container = container;
    this.#getKey = getKey;
    this.#createView = createView;
  }

  /** @param {Item[]} items */
  render(items) {
    const keys = items.map(this.#getKey);
    const views = keys.map((key) => this.#views.get(key) ?? this.#createView());
    this.#views = new Map(views.map((view, index) => [keys[index], view]));
    for (const [index, view] of views.entries()) view.render(items[index]);
    renderIfChanged(this.#container, keys, () => views.map((view) => view.element));
  }
}
