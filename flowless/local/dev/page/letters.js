// Dead letters. One that has been dealt with keeps its place, so that a second click cannot hit another.

import { address, showNext } from "./address.js";
import { get, loader, post } from "./api.js";
import { byId, counted, html, update } from "./dom.js";
import { field, reporting, valuesOf, verdict } from "./fields.js";

const MOST_SHOWN = 60;

/** By queue, the letters' elements by id, in the order in which they came. */
let cards = new Map();
let scope;

function discardButton(text, result, work) {
  const discard = reporting(result, work);
  const click = (event) => (event.target.textContent === text ? (event.target.textContent = "Really?") : discard(event));
  return html("button", { type: "button", click, blur: ({ target }) => (target.textContent = text) }, text);
}

function card(letter, { service, queue }) {
  const { id, flow, eventID, time, error, body, vars, run, attempts, groupId } = letter;
  const result = html("output");
  const data = html("div", {}, html("pre", {}, body), vars !== "{}" && [html("small", {}, "Variables"), html("pre", {}, vars)]);
  async function settle(action, text, values) {
    element.dataset.done = "";
    const answer = await post(action, { service, queue, id, ...values }).catch((failure) => {
      delete element.dataset.done;
      throw failure;
    });
    for (const button of element.querySelectorAll("button")) button.disabled = true;
    if (answer.since) showNext({ service, flow, ...answer });
    return verdict(text);
  }
  function edit({ target }) {
    target.disabled = true;
    data.replaceChildren(field("textarea", "body", "The letter's body", body), field("textarea", "vars", "The letter's variables", vars));
    data.firstChild.focus();
  }
  const facts = [new Date(time).toLocaleString("en-GB"), attempts && counted(attempts, "attempt"), groupId && `group ${groupId}`, `event ${eventID}`];
  const element = html(
    "form",
    { class: "letter", "data-key": id, "data-own": "", submit: reporting(result, () => settle("redrive", "Redriven", valuesOf(element))) },
    html(
      "div",
      { class: "line" },
      html("button", {}, "Redrive"),
      html("button", { type: "button", click: edit }, "Edit"),
      discardButton("Discard", result, () => settle("discard", "Discarded")),
      result,
      run ? html("a", { href: address({ service, flow, run }) }, "Its run") : html("small", {}, "No run of it is kept"),
    ),
    html("p", { class: "note" }, facts.filter(Boolean).join(" · ")),
    html("p", { class: "cause" }, error),
    data,
  );
  return element;
}

function queueTools({ service, queue, flows: [flow] }) {
  const result = html("output");
  const redrive = reporting(result, async () => {
    const answer = await post("redrive", { service, queue });
    showNext({ service, flow, ...answer });
    return verdict(`${answer.redriven} redriven`);
  });
  const discard = async () => verdict(`${(await post("discard", { service, queue })).discarded} discarded`);
  const buttons = [html("button", { click: redrive }, "Redrive all"), discardButton("Discard all", result, discard)];
  return html("span", { class: "line", "data-key": "tools", "data-own": "" }, result, buttons);
}

function list([queue, letters]) {
  const key = `${queue.service}/${queue.queue}`;
  const known = cards.get(key) ?? cards.set(key, new Map()).get(key);
  const ids = new Set(letters.map(({ id }) => id));
  for (const [id, element] of known) if (!ids.has(id) && (!("done" in element.dataset) || known.size > MOST_SHOWN)) known.delete(id);
  for (const letter of letters.toReversed()) if (!known.has(letter.id)) known.set(letter.id, card(letter, queue));
  const title = html("span", { class: "name" }, `${counted(queue.dead, "dead letter")} in ${queue.queue}`);
  return (
    known.size > 0 &&
    html(
      "div",
      { class: "dead-letters", "data-key": key },
      html("h2", { "data-key": "title" }, title, known.size > 1 && queueTools(queue)),
      queue.isRemoved && html("p", { class: "note" }, "An edit has removed this queue. A redrive goes to the queue that its flow reads now."),
      // One that is in the page stays as it is, and must not be taken out to be compared.
      [...known].map(([id, element]) => (element.isConnected ? html("form", { "data-key": id, "data-own": "" }) : element)),
      queue.dead > letters.length && html("p", { class: "note" }, `These are the newest ${letters.length}.`),
    )
  );
}

const load = loader(
  (queues) => Promise.all(queues.map(async (each) => [each, each.dead ? await get("dead-letters", { service: each.service, queue: each.queue }) : []])),
  (lists) => lists instanceof Error || update(byId("letters"), lists.map(list)),
);

/** Those of one flow, or without one all. */
export function showDeadLetters({ queues, tallies }, service, flow) {
  if (scope !== `${service}/${flow}`) {
    [scope, cards] = [`${service}/${flow}`, new Map()];
    byId("letters").replaceChildren();
  }
  const own = queues.filter((queue) => !flow || (queue.service === service && queue.flows.includes(flow)));
  const shown = own.filter((queue) => queue.dead || cards.has(`${queue.service}/${queue.queue}`));
  // A redriven letter can be back, under a new id, before the count is seen to change.
  const runs = (queue) => queue.flows.map((name) => tallies[`flow:${queue.service}/${name}`]);
  load([scope, shown.map((queue) => [queue, runs(queue)])], shown);
}
