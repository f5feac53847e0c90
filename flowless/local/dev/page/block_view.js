// One block: its source, and what went through it in a run.

import { address, go, wanted } from "./address.js";
import { get, loader } from "./api.js";
import { byId, counted, duration, html, update } from "./dom.js";

/** Past these, events leave passes out, and so count them differently. */
const NUMBERED_PASSES = 25;
const ENDINGS = { "": "running", drop: "dropped", stop: "stopped" };

const excerpt = ({ file, line, lines, more }) => [
  html("p", { class: "note place" }, `${file}:${line}`),
  html("pre", { class: "source", tabindex: 0 }, lines.map((text, i) => html("div", {}, html("small", {}, line + i), text)), more > 0 && `… ${counted(more, "more line")}`),
];

function passChoice({ passes, pass, count }) {
  const option = ([number, ending]) => html("option", { value: number, selected: number === pass }, `pass ${number} of ${count}: ${ENDINGS[ending] ?? ending}`);
  const change = ({ target }) => go({ ...wanted(), pass: target.value });
  return count > 1 && html("select", { "aria-label": "Pass", "data-key": "pass", change }, passes.map(option));
}

function side(name, lines, tag) {
  const line = ([isChanged, text]) => html(isChanged ? tag : "span", {}, `${text}\n`);
  return html("div", { "data-side": name.toLowerCase() }, html("small", {}, name), html("pre", { tabindex: 0 }, lines.map(line)));
}

function part(key, heading, { in: before, out }) {
  const isChanged = out && [...before[key], ...out[key]].some(([changed]) => changed);
  return html(
    "div",
    { "data-part": key },
    html("h3", {}, heading, out && html("small", {}, isChanged ? "changed" : "unchanged")),
    html("div", { class: "sides" }, side("In", before[key], "del"), isChanged && side("Out", out[key], "ins")),
  );
}

const call = ({ title, request, answer, ms }, _, all) =>
  html(
    "details",
    { class: "call", open: all.length === 1 },
    html("summary", {}, title, answer && html("small", {}, ` ${duration(ms)}`)),
    html("small", {}, "Request"),
    html("pre", { tabindex: 0 }, request),
    answer && [html("small", {}, "Answer"), html("pre", { tabindex: 0 }, answer)],
  );

function details(block, { run }) {
  if (block instanceof Error) return html("p", { class: "note" }, block.message);
  const { title, excerpts, ending, error, logs = [], calls = [], leftOut } = block;
  const state = { failed: "failed", "": "running", passed: "ok" }[ending] ?? "";
  return [
    html("h2", {}, html("span", { class: "name" }, title), ending !== undefined && html("span", { class: `outcome ${state}` }, ENDINGS[ending] ?? ending)),
    passChoice(block),
    error && html("pre", { class: "error" }, error),
    excerpts.map(excerpt),
    logs.length > 0 && [html("h3", {}, "Log"), html("pre", { class: "log" }, logs.join("\n"))],
    calls.length > 0 && [html("h3", {}, "Calls"), calls.map(call)],
    block.in ? [part("body", "Body", block), part("vars", "Variables", block)] : html("p", { class: "note" }, run ? "This run did not pass through it." : "Start a run to see its data."),
    block.isShortened && html("p", { class: "note" }, "A value was too large to keep, so only its start is shown."),
    leftOut > 0 && html("p", { class: "note" }, `${counted(leftOut, "more log line")} or calls are not kept.`),
  ];
}

const load = loader(
  async (query) => query && get("block", query),
  (block, query) => update(byId("block"), block && html("div", { "data-key": `${query.run} ${query.flow} ${query.node}` }, details(block, query))),
);

/** `key` is the block's `flow:node`. Without one the panel is empty. */
export function showBlock(key, service, run, edition) {
  const at = key?.indexOf(":");
  const query = key && { service, flow: key.slice(0, at), node: key.slice(at + 1), run: run?.pid, pass: wanted().pass };
  return load([query, edition, run?.verdict, run?.steps.length], query);
}

export const blockLink = (run, key, pass) => address({ ...wanted(), run: run.pid, block: key, pass: run.nodes.get(key).steps > 1 && pass <= NUMBERED_PASSES && pass });
