// The list of runs, and one run's timeline with those linked to it.

import { blockLink } from "./block_view.js";
import { counted, duration, html, svg } from "./dom.js";

const OUTCOMES = { ok: "completed", error: "failed", drop: "dropped", stop: "stopped", timeout: "timed out", cancel: "cancelled" };

const indent = (depth) => "\u2003".repeat(depth);
function outcome(run) {
  const word = run.reason ? run.state : (OUTCOMES[run.outcome] ?? run.outcome);
  return html("span", { class: `outcome ${run.state}` }, word, run.reason && run.status && ` ${run.status}`);
}

const took = (run) => html("span", { class: "took" }, duration(run.finish?.detail.durationMs));

/** `link(run)` gives the address that shows a run. */
export const runRow = (run, current, link) =>
  html(
    "a",
    { class: "row", href: link(run), "data-pid": run.pid, "data-key": run.pid, "aria-current": run === current && "true" },
    html("time", {}, new Date(run.start.ts).toLocaleTimeString("en-GB")),
    html("span", { class: "name" }, run.flow),
    outcome(run),
    took(run),
  );

function stepRow(step, run, span, depth, picked) {
  const key = `${step.flow}:${step.node}`;
  const state = step.ms === undefined ? "running" : step.error ? "failed" : key === run.rejectedAt ? "rejected" : "ok";
  const start = Math.min(98, ((step.ts - run.start.ts) / span) * 100);
  const width = Math.max(2, Math.min(100 - start, ((step.ms ?? span) / span) * 100));
  const name = step.flow === run.flow ? step.title : `${step.flow} › ${step.title}`;
  const note = step.untraced ? ` ${step.untraced} passes not shown` : step.pass > 1 ? ` #${step.pass}` : "";
  return html(
    "a",
    {
      class: `step ${state}${step.isHead ? " head" : ""}`,
      href: blockLink(run, key, step.pass),
      "data-node": step.node,
      "data-key": `${key} ${step.pass}`,
      "aria-current": key === picked && "true",
    },
    html("span", { class: "name", title: name }, indent(depth), name, html("small", {}, note)),
    svg("svg", {}, svg("rect", { x: `${start}%`, width: `${width}%`, height: "100%", rx: 2 })),
    html("span", { class: "took" }, duration(step.ms)),
    step.error && !step.isPassedOn && html("div", { class: "cause" }, run.causes?.[key] ?? (run.error ? "" : step.error)),
  );
}

function linkedRow({ run, depth }, current, link) {
  const { parentNode } = run.start.detail;
  return html(
    "a",
    { class: "row", href: link(run), "data-pid": run.pid, "data-key": run.pid, "aria-current": run === current && "true" },
    html("span", { class: "name", title: parentNode && `sent by ${parentNode}` }, depth > 0 && `${indent(depth - 1)}↳ `, run.flow),
    outcome(run),
    took(run),
  );
}

export function runDetails(run, family, depthOf, link, picked, tools) {
  const span = Math.max(1, (run.finish?.ts ?? Date.now()) - run.start.ts);
  const depth = ({ flow, node, caller }) => depthOf(flow, node) + (caller ? depth(caller) + 1 : 0);
  return [
    html("h2", {}, html("span", { class: "name" }, `Run of ${run.flow}`), outcome(run), took(run)),
    (run.error ?? run.reason) && html("pre", { class: `error ${run.state}` }, run.error ?? run.reason),
    tools,
    html("div", { id: "timeline" }, run.steps.map((step) => stepRow(step, run, span, depth(step), picked))),
    run.stepsLeftOut > 0 && html("p", { class: "note" }, `and ${counted(run.stepsLeftOut, "more step")}`),
    family.length > 1 && html("h3", {}, "Linked runs"),
    family.length > 1 && html("div", { id: "linked" }, family.map((member) => linkedRow(member, run, link))),
    html("p", { class: "note" }, `event ${run.start.detail.eventID}`),
  ];
}
