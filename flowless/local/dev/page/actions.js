// The forms that start runs.

import { NO_RUN, go, showNext, wanted } from "./address.js";
import { post } from "./api.js";
import { html } from "./dom.js";
import { field, reporting, valuesOf, verdict } from "./fields.js";

/** What was typed into each flow's form, so that it outlasts a reload or a look at another flow. */
const drafts = new Map();

function draftOf(service, flow) {
  const key = `${service}/${flow.name}`;
  if (!drafts.has(key)) drafts.set(key, {});
  return drafts.get(key);
}

/** Fills the flow's form with what a run was given. */
export const fillFrom = (service, flow, { action, run, fields }) => drafts.set(`${service}/${flow}`, { ...fields, action, run });

function requestFields({ path, methods: named, example }, draft) {
  const methods = named.length ? named : ["POST", "GET", "PUT", "PATCH", "DELETE"];
  const chosen = draft.method ?? example.method ?? methods[0];
  const options = [...new Set([...methods, chosen])].map((name) => html("option", {}, name));
  const method = html("select", { name: "method", "aria-label": "Method" }, options);
  method.value = chosen;
  method.addEventListener("input", () => (draft.method = method.value));
  const target = example.target ?? path.replace("{$}", "").replace(/\{[^}]*\}/g, "1");
  return [
    html("div", { class: "line" }, method, field("input", "target", "Path", target, draft)),
    field("textarea", "headers", "Headers, one a line", example.headers ?? "content-type: application/json", draft),
    field("textarea", "body", "Body", example.body ?? (chosen === "GET" ? "" : "{}"), draft, { rows: 3 }),
  ];
}

export function flowForm(service, flow) {
  const draft = draftOf(service, flow);
  const action = draft.action ?? flow.action;
  const message = () => [
    field("textarea", "body", "Body, as JSON", flow.example.body ?? "{}", draft, { rows: 3 }),
    field("textarea", "vars", "Variables, as JSON", flow.example.vars ?? "", draft),
  ];
  const [heading, verb, fields] = {
    request: () => ["Send a request", "Send", requestFields(flow, draft)],
    fire: () => [flow.source.label, "Fire now", []],
    enqueue: () => ["Queue a message", "Send", [message(), flow.hasGroups && field("input", "group", "Group", "", draft)]],
    invoke: () => ["Run the flow", "Run", message()],
  }[action]();
  const result = html("output");
  const here = { service, flow: flow.name };
  const submit = reporting(result, async ({ target }) => {
    const show = (run) => wanted().flow === flow.name && go({ ...here, run });
    // An earlier run must not pass for this one's.
    show(NO_RUN);
    showNext({ ...here, since: Date.now() });
    const values = valuesOf(target);
    // Only a masked value needs the earlier run, which may be gone by now.
    const run = (action === "invoke" || Object.values(values).some((text) => text.includes("***")) || values.body === draft.original) && draft.run;
    const { summary, failed, headers, body, pid, since } = await post(action, { ...values, ...here, ...(run && { run }) });
    if (pid || failed) show(pid ?? NO_RUN);
    else if (since && wanted().run === NO_RUN) showNext({ ...here, since });
    return [Object.assign(verdict(summary, failed), { title: headers ?? "" }), body && html("pre", {}, body)];
  });
  function reset() {
    drafts.delete(`${service}/${flow.name}`);
    form.replaceWith(flowForm(service, flow));
  }
  if (draft.run) draft.original ??= draft.body;
  const form = html(
    "form",
    { submit },
    html("h2", {}, html("span", { class: "name" }, heading), draft.run && html("button", { type: "button", click: reset }, "Reset"), html("button", { class: "primary" }, verb)),
    fields,
    draft.run && html("p", { class: "note" }, "This is from an earlier run. A *** that you leave keeps its real value."),
    result,
  );
  return form;
}

/** For a signal that is to be there before its wait. */
export function signalForm(service) {
  const result = html("output");
  const submit = reporting(result, async ({ target }) => verdict((await post("signal", { ...valuesOf(target), service })).summary));
  const fields = Object.entries({ signal: "Name", key: "Key", value: "JSON" }).map(([name, caption]) => field("input", name, caption, ""));
  const line = html("div", { class: "line" }, fields, html("button", {}, "Post"));
  return html("form", { submit }, html("details", {}, html("summary", {}, "Post a signal for any key"), line, result));
}
