// The runs that wait for a signal, a time or another attempt.

import { address, showNext } from "./address.js";
import { get, loader, post } from "./api.js";
import { byId, counted, html, update } from "./dom.js";
import { field, reporting, valuesOf, verdict } from "./fields.js";

const MOST_SHOWN = 50;

function row({ service, flow, id, block, signal, key, until, run, state }) {
  const result = html("output");
  const submit = reporting(result, async ({ target, submitter }) => {
    const action = submitter.value;
    const values = { signal: { ...valuesOf(target), signal, key }, cancel: { key: id }, skip: { until: `${until}` } }[action];
    const { summary, since } = await post(action, { ...values, service, flow });
    showNext({ service, flow, since, eventID: id });
    return verdict(summary);
  });
  const what = signal ? `for the signal "${signal}" with the key "${key}"` : block ? `at ${block}` : "for its next attempt";
  const button = (value, text) => html("button", { value }, text);
  return html(
    "form",
    { class: "wait", "data-key": `${flow} ${id} ${until} ${run}`, "data-own": "", submit },
    html("p", {}, html(run ? "a" : "span", { href: run && address({ service, flow, run }) }, flow), ` waits ${what}`, until && `, until ${new Date(until * 1000).toLocaleString("en-GB")}`),
    html("div", { class: "line" }, signal && [field("input", "value", "The signal's value, as JSON", "", {}, { placeholder: "Value, as JSON" }), button("signal", "Signal")], button("skip", "Skip ahead"), state && button("cancel", "Cancel")),
    result,
  );
}

function show(all, service, flow) {
  if (all instanceof Error) return;
  const rows = all.filter((each) => !flow || (each.service === service && each.flow === flow));
  const more = rows.length > MOST_SHOWN && html("p", { class: "note" }, `These are the ${MOST_SHOWN} that are due first.`);
  update(byId("waiting"), rows.length > 0 && [html("h2", {}, counted(rows.length, "waiting run")), rows.slice(0, MOST_SHOWN).map(row), more]);
}

const load = loader(() => get("waiting"), show);

export function showWaiting({ queues }, service, flow) {
  const held = queues.map((queue) => queue.held);
  // A wait is stored just after its run has ended, so it is looked for again each second.
  load([service, flow, held, held.some(Boolean) && Math.floor(Date.now() / 1000)], service, flow);
}
