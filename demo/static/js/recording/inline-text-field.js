// An editable element that flows within a paragraph, with the part of a textarea's API that the editor uses.

const TAG_NAME = "earmark-text-field";

export class InlineTextField extends HTMLElement {
  /** Blocks input without removing the focus, as changing `contenteditable` would. */
  readOnly = false;
  /** The last selection within the field, which a textarea also keeps while a dialog has the focus. */
  #selection = { start: 0, end: 0 };

  /**
   * Create a field in place of `textarea`, with the same attributes.
   * @param {HTMLElement} textarea
   * @param {AbortSignal} signal Removes the listener on the document.
   */
  static replaceTextarea(textarea, signal) {
    if (!customElements.get(TAG_NAME)) customElements.define(TAG_NAME, InlineTextField);
    const field = new InlineTextField();
    for (const { name, value } of textarea.attributes) field.setAttribute(name, value);
    field.contentEditable = "plaintext-only";
    field.role = "textbox";
    field.addEventListener("beforeinput", (event) => {
      if (field.readOnly) event.preventDefault();
    });
    document.addEventListener("selectionchange", () => field.#readSelection(), { signal });
    textarea.replaceWith(field);
    return field;
  }

  get value() {
    return this.textContent;
  }

  set value(text) {
    this.textContent = text;
    this.setSelectionRange(text.length, text.length);
  }

  get selectionStart() {
    return this.#readSelection().start;
  }

  get selectionEnd() {
    return this.#readSelection().end;
  }

  select() {
    this.setSelectionRange(0, this.value.length);
  }

  /**
   * @param {number | null} start
   * @param {number | null} end
   */
  setSelectionRange(start, end) {
    this.#selection = { start: start ?? 0, end: end ?? 0 };
    if (document.activeElement === this) this.#writeSelection();
  }

  /**
   * @override
   * @param {FocusOptions} [options]
   */
  focus(options) {
    if (document.activeElement === this) return;
    super.focus(options);
    if (document.activeElement === this) this.#writeSelection();
  }

  #readSelection() {
    const selection = getSelection();
    const range = selection?.rangeCount ? selection.getRangeAt(0) : null;
    if (range && document.activeElement === this && this.contains(range.commonAncestorContainer)) {
      this.#selection = {
        start: getTextOffset(this, range.startContainer, range.startOffset),
        end: getTextOffset(this, range.endContainer, range.endOffset),
      };
    }
    return this.#selection;
  }

  #writeSelection() {
    const { start, end } = this.#selection;
    getSelection()?.setBaseAndExtent(...findTextPosition(this, start), ...findTextPosition(this, end));
  }
}

/**
 * Return the offset in the text of `element` of a DOM position within it.
 * @param {Element} element
 * @param {Node} node
 * @param {number} nodeOffset
 */
export function getTextOffset(element, node, nodeOffset) {
  const range = new Range();
  range.setStart(element, 0);
  range.setEnd(node, nodeOffset);
  return range.toString().length;
}

/**
 * Return the DOM position of `offset` in the text of `element`, or its end if the text is shorter.
 * @param {Element} element
 * @param {number} offset
 * @returns {[node: Node, nodeOffset: number]}
 */
export function findTextPosition(element, offset) {
  const walker = document.createTreeWalker(element, NodeFilter.SHOW_TEXT);
  let remainingLength = offset;
  for (let node = walker.nextNode(); node instanceof Text; node = walker.nextNode()) {
    if (remainingLength <= node.length) return [node, remainingLength];
    remainingLength -= node.length;
  }
  return [element, element.childNodes.length];
}
