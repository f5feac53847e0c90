// The parts that the page's forms share.

import { html } from "./dom.js";

/** What is typed goes into `draft`, so that it outlasts the form. */
export function field(tag, name, caption, value, draft = {}, attributes = {}) {
  const input = html(tag, { name, spellcheck: "false", "aria-label": caption, placeholder: caption, ...attributes });
  input.value = draft[name] ?? value;
  if (tag === "textarea") input.rows = Math.min(10, Math.max(attributes.rows ?? 1, input.value.split("\n").length));
  input.addEventListener("input", () => (draft[name] = input.value));
  return input;
}

export const valuesOf = (form) => Object.fromEntries([...form.elements].filter(({ name }) => name).map(({ name, value }) => [name, value]));

export const verdict = (text, failed) => html("strong", { class: failed ? "failed" : "ok" }, text);

/** A handler that shows what `work` gives, or its error. It ignores a double click, and presses while it works. */
export function reporting(output, work) {
  let isBusy = false;
  return async (event) => {
    event.preventDefault();
    if (isBusy || event.detail > 1) return;
    isBusy = true;
    output.replaceChildren("…");
    const shown = await work(event).catch((error) => verdict(error.message, true));
    output.replaceChildren(...[shown].flat().filter(Boolean));
    isBusy = false;
  };
}
