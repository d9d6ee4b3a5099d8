import assert from "node:assert/strict";
import { test } from "node:test";
import {
  COMMANDS,
  findCommand,
  formatKeyBinding,
  KEY_BINDINGS,
} from "../../demo/static/js/review/keybindings.js";

function findCommandForKey(fields, { focus = "transcript", isApplePlatform = false } = {}) {
  const event = { key: "", code: "", getModifierState: (name) => name === fields.modifierState, ...fields };
  return findCommand(event, focus, isApplePlatform);
}

test("every binding resolves to its own command", () => {
  for (const command of COMMANDS) {
    const { code, hasModifier } = KEY_BINDINGS[command];
    assert.equal(findCommandForKey({ code, key: code, altKey: hasModifier }), command);
  }
});

test("bindings match the physical key under any layout", () => {
  for (const key of ["x", "ខ", "ء", "ч"]) {
    assert.equal(findCommandForKey({ key, code: "KeyX", altKey: true }), "clearText");
    assert.equal(findCommandForKey({ key, code: "KeyX" }), null);
  }
});

test("the modifier is Control on Apple platforms, where Option types characters", () => {
  assert.equal(findCommandForKey({ code: "KeyX", ctrlKey: true }, { isApplePlatform: true }), "clearText");
  assert.equal(findCommandForKey({ code: "KeyX", altKey: true }, { isApplePlatform: true }), null);
  assert.equal(formatKeyBinding("clearText", true), "Ctrl+X");
  assert.equal(formatKeyBinding("clearText", false), "Alt+X");
  assert.equal(formatKeyBinding("accept", false), "Enter");
});

test("AltGr and the browser's own bindings are not intercepted", () => {
  assert.equal(findCommandForKey({ code: "KeyX", altKey: true, ctrlKey: true }), null);
  assert.equal(findCommandForKey({ code: "KeyX", altKey: true, modifierState: "AltGraph" }), null);
  assert.equal(findCommandForKey({ code: "KeyX", altKey: true, metaKey: true }), null);
  assert.equal(findCommandForKey({ code: "KeyZ", ctrlKey: true }), null);
});

test("Enter accepts only in the transcript, and not with the modifier", () => {
  const enter = { key: "Enter", code: "NumpadEnter" };
  assert.equal(findCommandForKey(enter), "accept");
  assert.equal(findCommandForKey(enter, { focus: "textField" }), null);
  assert.equal(findCommandForKey(enter, { focus: "other" }), null);
  assert.equal(findCommandForKey({ key: "Enter", code: "Enter", altKey: true }), null);
});

test("the Enter that confirms an IME composition does not accept", () => {
  assert.equal(findCommandForKey({ key: "Enter", isComposing: true }), null);
  assert.equal(findCommandForKey({ key: "Enter", keyCode: 229 }), null);
});

test("a question mark lists the bindings only outside text fields", () => {
  for (const fields of [{ key: "?" }, { key: "؟" }, { key: ",", code: "Slash", shiftKey: true }]) {
    assert.equal(findCommandForKey(fields, { focus: "other" }), "showKeyBindings");
    assert.equal(findCommandForKey(fields, { focus: "textField" }), null);
    assert.equal(findCommandForKey(fields), null);
  }
});
