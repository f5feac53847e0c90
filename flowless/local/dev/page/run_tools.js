// What can be done with a run: run its message again, or save it as a test case.

import { get, post } from "./api.js";
import { html } from "./dom.js";
import { field, reporting, valuesOf, verdict } from "./fields.js";

function saveForm(run, result) {
  const submit = reporting(result, async ({ target }) => {
    const { path, text, command, mocked } = await post("save", { ...valuesOf(target), run: run.pid });
    target.hidden = true;
    return [
      verdict(`Saved ${path}. It passes.`),
      html("pre", {}, command),
      mocked.length > 0 && html("p", { class: "note" }, `It mocks ${mocked.join(", ")}.`),
      html("details", {}, html("summary", {}, "The case"), html("pre", {}, text)),
    ];
  });
  const name = field("input", "name", "Name of the case", "", {}, { required: true });
  return html("form", { class: "line", hidden: true, submit }, name, html("button", { class: "primary" }, "Save"));
}

/** `edit` is given the run's message, as the fields of a form. */
export function runTools(run, edit, pin) {
  const result = html("output");
  const form = saveForm(run, result);
  const again = reporting(result, async () => edit(run, await get("again", { run: run.pid })));
  function offerSave() {
    // The next run must not take this one's place while its name is typed.
    pin(run);
    form.hidden = false;
    form.elements.name.focus();
  }
  const buttons = [html("button", { click: again }, "Edit and run again"), html("button", { click: offerSave }, "Save as a test")];
  return html("div", { class: "tools", "data-key": `tools:${run.pid}`, "data-own": "" }, html("div", { class: "line" }, buttons), form, result);
}
