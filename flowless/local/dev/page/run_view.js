// The list of runs, and one run's timeline with those linked to it.

import { counted, duration, html, svg } from "./dom.js";

const OUTCOMES = { ok: "completed", error: "failed", drop: "dropped", stop: "stopped", timeout: "timed out", cancel: "cancelled" };

const outcome = (run) => html("span", { class: `outcome ${run.state}` }, OUTCOMES[run.outcome] ?? run.outcome);
const took = (run) => html("span", { class: "took" }, duration(run.finish?.detail.durationMs));

/** `link(run)` gives the address that shows a run. */
export const runRow = (run, current, link) =>
  html(
    "a",
    { class: "row", href: link(run), "data-pid": run.pid, "aria-current": run === current && "true" },
    html("time", {}, new Date(run.start.ts).toLocaleTimeString("en-GB")),
    html("span", { class: "name" }, run.flow),
    outcome(run),
    took(run),
  );

function stepRow(step, run, span) {
  const state = step.ms === undefined ? "running" : step.error ? "failed" : "ok";
  const start = Math.min(98, ((step.ts - run.start.ts) / span) * 100);
  const width = Math.max(2, Math.min(100 - start, ((step.ms ?? span) / span) * 100));
  const name = step.flow === run.flow ? step.title : `${step.flow} › ${step.title}`;
  const note = step.untraced ? ` +${step.untraced} more` : step.attempt > 1 ? ` #${step.attempt}` : "";
  return html(
    "div",
    { class: `step ${state}`, "data-node": step.node },
    html("span", { class: "name", title: name }, name, html("small", {}, note)),
    svg("svg", {}, svg("rect", { x: `${start}%`, width: `${width}%`, height: "100%", rx: 2 })),
    html("span", { class: "took" }, duration(step.ms)),
    step.error && html("div", { class: "cause" }, run.causes?.[`${step.flow}:${step.node}`] ?? step.error),
  );
}

function linkedRow({ run, depth }, current, link) {
  const { parentNode } = run.start.detail;
  return html(
    "a",
    { class: "row", href: link(run), "data-pid": run.pid, "aria-current": run === current && "true" },
    html("span", { class: "name" }, depth > 0 && `${"\u2003".repeat(depth - 1)}↳ `, run.flow, depth > 0 && html("small", {}, ` from ${parentNode}`)),
    outcome(run),
    took(run),
  );
}

export function runDetails(run, family, link, followLink) {
  const span = Math.max(1, (run.finish?.ts ?? Date.now()) - run.start.ts);
  return [
    html("h2", {}, html("span", { class: "name" }, `Run of ${run.flow}`), outcome(run), took(run)),
    followLink && html("a", { class: "follow", href: followLink }, "Follow new runs"),
    run.error && html("pre", { class: "error" }, run.error),
    html("div", { id: "timeline" }, run.steps.map((step) => stepRow(step, run, span))),
    run.stepsLeftOut > 0 && html("p", { class: "note" }, `and ${counted(run.stepsLeftOut, "more step")}`),
    family.length > 1 && html("h3", {}, "Linked runs"),
    family.length > 1 && html("div", { id: "linked" }, family.map((member) => linkedRow(member, run, link))),
    html("p", { class: "note" }, `event ${run.start.detail.eventID}`),
  ];
}
