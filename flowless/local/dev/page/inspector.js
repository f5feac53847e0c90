// Keeps the page in step with the server and with the address.

import { fillFrom, flowForm, signalForm } from "./actions.js";
import { NO_RUN, address, go, showAwaited, wanted } from "./address.js";
import { get } from "./api.js";
import { showBlock } from "./block_view.js";
import { byId, html, span, update } from "./dom.js";
import { flowView } from "./flow_view.js";
import { filtered, isFiltered, showHistory } from "./history.js";
import { showDeadLetters } from "./letters.js";
import { mapView } from "./map_view.js";
import { runTools } from "./run_tools.js";
import { runDetails } from "./run_view.js";
import { Runs, nodeKey } from "./runs.js";
import { drawStage } from "./stage.js";
import { showWaiting } from "./waiting.js";

const POLL_MS = 250;

const runs = new Runs();
let model;
let figures;
let cursor = "";
let kept = new Set();
let arrivals = 0;
let shown = {};
let view;
let current;
/** The run of the address as it was when the last answer was asked for, which that answer would hold. */
let askedFor;

const findFlow = (service, name) => model.services.find((each) => each.name === service)?.flows.find((each) => each.name === name);
const passesThrough = (run, service, flow) => run.service === service && run.nodes.has(nodeKey(flow, "start"));

function openNode(node) {
  const consumer = model.map.edges.find(({ from }) => from === node.id);
  const flow = node.kind === "flow" ? node : model.map.nodes.find(({ id }) => id === consumer?.to);
  if (!flow) return;
  const pinned = runs.get(wanted().run);
  const own = pinned && runs.family(pinned).findLast(({ run }) => passesThrough(run, flow.service, flow.label));
  go({ service: flow.service, flow: flow.label, run: own?.run.pid });
}

/** How many composites stand around a block. */
const depthIn = (service) => (flow, id) => {
  const owner = findFlow(service, flow)?.nodes.find(({ chains }) => chains?.some(({ blocks }) => blocks.includes(id)));
  return owner && owner.id !== "start" ? 1 + depthIn(service)(flow, owner.id) : 0;
};

function draw(service, flow) {
  const moved = shown.service !== service || shown.flow?.name !== flow?.name;
  shown = { model, service, flow };
  const pick = (node) => go({ service, flow: flow.name, run: current?.pid ?? wanted().run, block: nodeKey(flow.name, node) });
  const open = (name) => go({ service, flow: name, run: wanted().run });
  view = flow ? flowView(flow, pick, open) : mapView(model.map, openNode);
  drawStage(view, moved, model, service, flow);
  byId("actions").replaceChildren(flow ? flowForm(service, flow) : "", flow?.hasTimers ? signalForm(service) : "");
}

function editAgain(run, form) {
  fillFrom(run.service, run.flow, form);
  go({ service: run.service, flow: run.flow, run: run.pid });
  shown.model = undefined;
  render();
  // After the address has changed, which brings the run into view.
  setTimeout(() => byId("actions").querySelector('[name="body"]')?.focus());
}

function notice(pid) {
  if (pid === NO_RUN) return "No run has started. A request that was refused is in the list of runs.";
  return pid && (askedFor === pid ? "This run is no longer kept." : "…");
}

function render() {
  if (!figures) return;
  showAwaited(runs);
  const { service, flow: name, run: pid, block } = wanted();
  const flow = findFlow(service, name);
  if (shown.model !== model || shown.flow !== flow) draw(flow && service, flow);

  const all = runs.all.filter((run) => kept.has(run.pid));
  const relevant = all.filter((run) => !flow || passesThrough(run, service, flow.name));
  const listed = filtered(relevant, arrivals);
  const newest = listed.at(-1);
  current = pid ? runs.get(pid) : flow || isFiltered() ? newest : newest && runs.family(newest)[0].run;
  const family = current ? runs.family(current) : [];
  const link = (run) =>
    address(flow && !passesThrough(run, service, flow.name) ? { service: run.service, flow: run.flow, run: run.pid } : { service: flow && service, flow: flow?.name, run: run.pid });

  // After an edit, a run's node ids may name other blocks.
  const outdated = current && findFlow(current.service, current.flow)?.shape !== current.shape;
  const picked = block ?? current?.culprit;
  if (flow) view.light(outdated ? undefined : current, picked);
  else view.light([...family.map(({ run }) => run), ...relevant.filter((run) => !run.finish && !pid)], figures);

  const isKept = current && kept.has(current.pid);
  const pin = (run) => history.replaceState(null, "", address({ ...wanted(), run: run.pid }));
  byId("to-map").href = address({ run: pid && current?.pid });
  byId("details").hidden = !(current || pid || flow);
  update(
    byId("run"),
    current
      ? runDetails(current, family, depthIn(current.service), link, picked, isKept && runTools(current, editAgain, pin))
      : html("p", { class: "notice", role: "status" }, notice(pid) ?? "Click a block to see its source and its data."),
    outdated && html("p", { class: "note" }, "The flow's blocks have changed since this run."),
    current && !isKept && html("p", { class: "notice" }, "This run's data is no longer kept."),
    pid && html("a", { class: "follow", href: address({ service, flow: name }) }, "Follow new runs"),
  );
  showBlock((isKept || flow) && picked, current?.service ?? service, isKept ? current : undefined, model.edition);
  showHistory(listed, all, figures, flow && `flow:${service}/${name}`, current, link);
  showDeadLetters(figures, service, flow?.name);
  showWaiting(figures, service, flow?.name);
}

async function refresh() {
  const { run: asked } = wanted();
  const news = await get("updates", { cursor });
  if (news.edition !== model?.edition) model = await get("services");
  for (const { events, ...notes } of news.runs) {
    for (const event of events) runs.accept(JSON.parse(event));
    Object.assign(runs.get(notes.pid) ?? {}, notes);
  }
  if (news.kept) {
    kept = new Set(news.kept);
    arrivals += 1;
    // The run that the user is reading stays, even when the server has moved on.
    runs.keep([...news.kept, wanted().run]);
  }
  [cursor, figures, askedFor] = [news.cursor, news, asked];
  byId("problem").hidden = !news.problem;
  update(byId("problem").querySelector("pre"), news.problem);
  update(byId("skipped"), news.skipped > 0 && `clock ${span(news.skipped)} ahead`);
}

async function poll() {
  const connected = await refresh().then(() => true, () => false);
  setTimeout(poll, connected ? POLL_MS : 4 * POLL_MS);
  byId("connection").className = connected ? "ok" : "failed";
  update(byId("connection"), connected ? "live" : "flowless dev is not running");
  render();
}

addEventListener("hashchange", () => {
  render();
  const { run, block } = wanted();
  // On a narrow page the details stand below the list.
  const isBelow = byId("details").getBoundingClientRect().left === byId("left").getBoundingClientRect().left;
  if (block || (run && run !== NO_RUN)) byId(block ? "block" : "run").scrollIntoView({ block: isBelow ? "start" : "nearest" });
});
byId("only-failed").addEventListener("change", render);
for (const name of ["input", "found"]) byId("search").addEventListener(name, render);
// A list that moves between press and release would swallow the click.
addEventListener("pointerdown", (event) => {
  const row = event.target.closest("a.row");
  if (row && event.button === 0 && event.pointerType === "mouse") location.hash = row.hash;
});
poll();
