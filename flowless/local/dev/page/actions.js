// The forms that start runs, and the dead letters.

import { get, post } from "./api.js";
import { counted, html } from "./dom.js";

/** What was typed into each flow's form, so that it outlasts a reload or a look at another flow. */
const drafts = new Map();

function field(tag, name, caption, value, draft, attributes = {}) {
  const input = html(tag, { name, spellcheck: "false", "aria-label": caption, placeholder: caption, ...attributes });
  input.value = draft[name] ?? value;
  input.addEventListener("input", () => (draft[name] = input.value));
  return input;
}

function requestFields({ path, methods: named }, draft) {
  const methods = named.length ? named : ["POST", "GET", "PUT", "PATCH", "DELETE"];
  const method = html("select", { name: "method", "aria-label": "Method" }, methods.map((name) => html("option", {}, name)));
  if (methods.includes(draft.method)) method.value = draft.method;
  method.addEventListener("input", () => (draft.method = method.value));
  return [
    html("div", { class: "line" }, method, field("input", "target", "Path", path.replace("{$}", "").replace(/\{[^}]*\}/g, "1"), draft)),
    field("textarea", "headers", "Headers, one a line", "content-type: application/json", draft, { rows: 1 }),
    field("textarea", "body", "Body", methods[0] === "GET" ? "" : "{}", draft, { rows: 2 }),
  ];
}

/** The form for a flow. `started` is told the pid of the run that it starts, where that is known. */
export function flowForm(service, flow, started) {
  const key = `${service}/${flow.name}`;
  if (!drafts.has(key)) drafts.set(key, {});
  const draft = drafts.get(key);
  const message = () => [
    field("textarea", "body", "Body, as JSON", "{}", draft, { rows: 2 }),
    field("textarea", "vars", "Variables, as JSON", "", draft, { rows: 1 }),
  ];
  const [heading, verb, fields] = {
    request: () => ["Send a request", "Send", requestFields(flow, draft)],
    fire: () => [flow.source.label, "Fire now", []],
    enqueue: () => ["Queue a message", "Send", message()],
    invoke: () => ["Run the flow", "Run", message()],
  }[flow.action]();
  const result = html("output");
  async function submit(event) {
    event.preventDefault();
    const values = Object.fromEntries(new FormData(event.target));
    result.replaceChildren("…");
    started();
    try {
      const { summary, failed, headers, body, pid } = await post(flow.action, { ...values, service, flow: flow.name });
      const status = html("strong", { class: failed ? "failed" : "ok", title: headers }, summary);
      result.replaceChildren(status, body ? html("pre", {}, body) : "");
      if (pid) started(pid);
    } catch (error) {
      result.replaceChildren(html("strong", { class: "failed" }, error.message));
    }
  }
  return html("form", { submit }, html("h2", {}, html("span", { class: "name" }, heading), html("button", { class: "primary" }, verb)), fields, result);
}

/** For a flow whose messages wait for a signal or a time. */
export function waitForm(service, flow) {
  const draft = drafts.get(`${service}/${flow.name}`);
  const result = html("output");
  async function submit(event) {
    event.preventDefault();
    const values = Object.fromEntries(new FormData(event.target));
    try {
      const { summary } = await post(event.submitter.value, { ...values, service, flow: flow.name });
      result.replaceChildren(html("strong", { class: "ok" }, summary));
    } catch (error) {
      result.replaceChildren(html("strong", { class: "failed" }, error.message));
    }
  }
  const button = (value, text) => html("button", { value }, text);
  const fields = Object.entries({ signal: "Signal", key: "Key", value: "Value, as JSON" });
  return html(
    "form",
    { submit },
    html("h2", {}, html("span", { class: "name" }, "Waiting"), button("signal", "Signal"), button("cancel", "Cancel"), button("skip", "Skip ahead")),
    html("div", { class: "line" }, fields.map(([name, caption]) => field("input", name, caption, "", draft))),
    result,
  );
}

export async function deadLetters({ service, queue, dead }) {
  const result = html("output");
  const button = (text, id) =>
    html("button", { click: () => post("redrive", { service, queue, id }).catch((error) => result.replaceChildren(error.message)) }, text);
  const letters = await get("dead-letters", { service, queue });
  return html(
    "div",
    { class: "dead-letters" },
    html("h2", {}, html("span", { class: "name" }, `${counted(dead, "dead letter")} in ${queue}`), dead > 1 && button("Redrive all")),
    result,
    letters.map(({ id, error, body }) =>
      html("div", { class: "letter" }, html("div", {}, html("p", { class: "cause" }, error), html("pre", {}, body)), button("Redrive", id)),
    ),
  );
}
