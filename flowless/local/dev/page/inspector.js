// Keeps the page in step with the server. The address's fragment says what is shown.

import { deadLetters, flowForm, waitForm } from "./actions.js";
import { get } from "./api.js";
import { byId, counted, html, update } from "./dom.js";
import { flowView } from "./flow_view.js";
import { mapView } from "./map_view.js";
import { runDetails, runRow } from "./run_view.js";
import { Runs, nodeKey } from "./runs.js";

const POLL_MS = 250;
const LISTED_RUNS = 100;

const runs = new Runs();
const letters = html("div");
let model;
let figures;
let cursor = "";
let shown = {};
let view;
let zoom;
let lettersShown;

const wanted = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
const address = (parts) => `#${new URLSearchParams(Object.entries(parts).filter(([, value]) => value))}`;
const go = (parts) => (location.hash = address(parts));
const findFlow = (service, name) =>
  model.services.find((each) => each.name === service)?.flows.find((each) => each.name === name);

function openNode(node) {
  const consumer = model.map.edges.find(({ from }) => from === node.id);
  const flow = node.kind === "flow" ? node : model.map.nodes.find(({ id }) => id === consumer?.to);
  if (!flow) return;
  const pinned = runs.get(wanted().run);
  const own = pinned && runs.family(pinned).findLast(({ run }) => passesThrough(run, flow.service, flow.label));
  go({ service: flow.service, flow: flow.label, run: own?.run.pid });
}

const passesThrough = (run, service, flow) => run.service === service && run.nodes.has(nodeKey(flow, "start"));

/** How many composites stand around a block. */
const depthIn = (service) => (flow, id) => {
  const owner = findFlow(service, flow)?.nodes.find(({ chains }) => chains?.some(({ blocks }) => blocks.includes(id)));
  return owner && owner.id !== "start" ? 1 + depthIn(service)(flow, owner.id) : 0;
};

function drawStage(service, flow) {
  const moved = shown.service !== service || shown.flow?.name !== flow?.name;
  shown = { model, service, flow };
  view = flow ? flowView(flow, (name) => go({ ...wanted(), flow: name })) : mapView(model.map, openNode);
  byId("canvas").replaceChildren(view.element);
  if (moved) zoom = undefined;
  resize();
  if (moved) byId("canvas").scrollTo((view.entry ?? 0) * scale() - byId("canvas").clientWidth / 2, 0);

  const option = (owner, { name }) =>
    html("option", { value: address({ service: owner, flow: name }), selected: owner === service && name === flow?.name }, name);
  byId("flows").replaceChildren(
    html("option", { value: "#" }, "choose a flow"),
    ...model.services.map(({ name, flows }) => html("optgroup", { label: name }, flows.map((each) => option(name, each)))),
  );
  const names = model.services.map(({ name }) => name).join(" + ");
  document.title = `${flow?.name ?? names} · flowless`;
  byId("history-title").textContent = flow ? `Runs of ${flow.name}` : "Runs";
  byId("caption").textContent = flow
    ? `${flow.name} · ${counted(flow.nodes.filter(({ at }) => at).length, "block")}`
    : `${names} · ${counted(model.services.flatMap(({ flows }) => flows).length, "flow")} · click one to open it`;
  const started = (pid) => wanted().flow === flow.name && go({ service, flow: flow.name, run: pid });
  byId("actions").replaceChildren(flow ? flowForm(service, flow, started) : "", flow?.hasTimers ? waitForm(service, flow) : "", letters);
}

function fitted() {
  const { clientWidth, clientHeight } = byId("canvas");
  return Math.min(1.1, (clientWidth - 16) / view.width, (clientHeight - 4) / view.height);
}

// Until the user zooms, a large drawing scrolls rather than shrink past reading.
const scale = () => zoom ?? Math.max(view.smallest, fitted());

function resize(to = zoom) {
  zoom = to;
  view?.element.setAttribute("width", view.width * scale());
  view?.element.setAttribute("height", view.height * scale());
}

async function showDeadLetters(service, flow) {
  const troubled = figures.queues.filter((queue) => queue.dead && (!flow || (queue.service === service && queue.flows.includes(flow.name))));
  // A redriven letter can be back, under a new id, before the count is seen to change.
  const failures = (queue) => queue.flows.map((name) => figures.tallies[`flow:${queue.service}/${name}`]?.failures);
  const key = JSON.stringify(troubled.map((queue) => [queue, failures(queue)]));
  if (key === lettersShown) return;
  lettersShown = key;
  const lists = await Promise.all(troubled.map(deadLetters));
  if (key === lettersShown) letters.replaceChildren(...lists);
}

function render() {
  if (!model) return;
  const { service, flow: name, run: pid } = wanted();
  const flow = findFlow(service, name);
  if (shown.model !== model || shown.flow !== flow) drawStage(flow && service, flow);

  const relevant = runs.all.filter((run) => !flow || passesThrough(run, service, flow.name));
  const listed = relevant.filter((run) => !byId("only-failed").checked || run.state === "failed");
  const pinned = runs.get(pid);
  const newest = listed.at(-1);
  const current = pinned ?? (flow || byId("only-failed").checked ? newest : newest && runs.family(newest)[0].run);
  const family = current ? runs.family(current) : [];
  const link = (run) => address(flow && !passesThrough(run, service, flow.name)
    ? { service: run.service, flow: run.flow, run: run.pid }
    : { service: flow && service, flow: flow?.name, run: run.pid });

  // After an edit, a run's node ids may name other blocks.
  const outdated = current && findFlow(current.service, current.flow)?.shape !== current.shape;
  if (flow) view.light(outdated ? undefined : current);
  else view.light([...family.map(({ run }) => run), ...relevant.filter((run) => !run.finish && !pinned)], figures);

  byId("to-map").href = address({ run: pinned?.pid });
  byId("run").hidden = !current;
  update(
    byId("run"),
    current && runDetails(current, family, depthIn(current.service), link, pinned && address({ service, flow: name })),
    outdated && html("p", { class: "note" }, "The flow's blocks have changed since this run."),
  );
  const rows = listed.slice(-LISTED_RUNS).reverse().map((run) => runRow(run, current, link));
  update(byId("runs"), rows.length ? rows : html("p", { class: "note" }, flow ? "No runs yet." : "No runs yet. Open a flow to start one."));
  showDeadLetters(service, flow).catch(() => (lettersShown = undefined));
}

async function refresh() {
  const news = await get("updates", { cursor });
  if (news.edition !== model?.edition) model = await get("services");
  for (const { events, ...notes } of news.runs) {
    for (const event of events) runs.accept(JSON.parse(event));
    Object.assign(runs.get(notes.pid) ?? {}, notes);
  }
  // The run that the user is reading stays, even when the server has moved on.
  if (news.kept) runs.keep([...news.kept, wanted().run]);
  cursor = news.cursor;
  figures = news;
  byId("problem").hidden = !news.problem;
  update(byId("problem").querySelector("pre"), news.problem);
}

async function poll() {
  const connected = await refresh().then(() => true, () => false);
  setTimeout(poll, connected ? POLL_MS : 4 * POLL_MS);
  byId("connection").className = connected ? "ok" : "failed";
  update(byId("connection"), connected ? "live" : "flowless dev is not running");
  if (figures) render();
}

addEventListener("hashchange", render);
new ResizeObserver(() => resize()).observe(byId("canvas"));
byId("only-failed").addEventListener("change", render);
byId("flows").addEventListener("change", (event) => (location.hash = event.target.value));
byId("zoom-in").addEventListener("click", () => resize(Math.min(3, scale() * 1.25)));
byId("zoom-out").addEventListener("click", () => resize(Math.max(0.1, scale() / 1.25)));
byId("zoom-fit").addEventListener("click", () => resize(fitted()));
byId("canvas").addEventListener("keydown", (event) => event.key === "Enter" && event.target.dispatchEvent(new Event("click")));
// A list that is redrawn between press and release would swallow the click.
addEventListener("pointerdown", (event) => {
  const row = event.target.closest("a.row");
  if (row && event.button === 0 && event.pointerType === "mouse") location.hash = row.hash;
});
poll();
