// Draws a flow's graph, and lights the path that a run took.

import { arrowhead, duration, label, lightEdge, svg, textWidth } from "./dom.js";
import { layOutFlow } from "./flow_layout.js";
import { nodeKey } from "./runs.js";

const RADIUS = 8;

function roundedPath(points) {
  const corners = points.filter(([x, y], i) => !i || x !== points[i - 1][0] || y !== points[i - 1][1]);
  const near = ([x, y], [toX, toY]) => {
    const length = Math.hypot(toX - x, toY - y);
    const share = Math.min(RADIUS, length / 2) / length;
    return [x + (toX - x) * share, y + (toY - y) * share];
  };
  const turn = (corner, i) => `L${near(corner, corners[i])}Q${corner} ${near(corner, corners[i + 2])}`;
  return `M${corners[0]}${corners.slice(1, -1).map(turn).join("")}L${corners.at(-1)}`;
}

function drawEdge({ id, port, points, pointed, rare, hint }) {
  return svg(
    "g",
    { class: `edge${rare ? " rare" : ""}${hint ? " hint" : ""}`, "data-edge": id, "data-port": port },
    svg("path", { class: "line", d: roundedPath(points) }),
    pointed && arrowhead(points.at(-2), points.at(-1)),
  );
}

function drawTag({ tag, label: full, x, y, catches }) {
  const width = textWidth(tag, "tag") + 14;
  return svg(
    "g",
    { class: `port${catches ? " catches" : ""}` },
    svg("title", {}, full),
    svg("rect", { x: x - width / 2, y: y - 9, width, height: 18, rx: 9 }),
    svg("text", { class: "tag centred", x, y: y + 4 }, tag),
  );
}

function drawBox({ node, x, y, width, height }, flow, pick, open) {
  const kind = ["start", "end", "join"].includes(node.type) ? node.type : node.chains?.length ? "head" : "leaf";
  const group = (attributes, ...children) =>
    svg(
      "g",
      { class: `node ${kind}`, "data-node": node.id, transform: `translate(${x - width / 2} ${y})`, ...attributes },
      svg("rect", { class: "card", width, height, rx: kind === "leaf" || kind === "head" ? 7 : height / 2 }),
      children,
    );
  if (kind === "join") return group({});
  const button = { role: "button", tabindex: 0, click: () => pick(node.id) };
  if (kind === "end") return group(button, svg("text", { class: "tag centred", x: width / 2, y: 16 }, "end"));
  const [title, detail] =
    kind === "start"
      ? [flow.source?.label ?? "start", flow.source ? `${flow.source.type} source` : "no source"]
      : [node.title, [node.title !== node.type && node.type, node.summary].filter(Boolean).join(" · ")];
  const enter = (event) => (event.stopPropagation(), open(node.calls));
  const inset = kind === "start" ? 18 : 10;
  return group(
    button,
    svg("title", {}, [title, detail, node.at].filter(Boolean).join("\n")),
    label(title, "title", inset, detail ? 17 : 24, width - 2 * inset - (node.calls ? 34 : 0)),
    node.calls && svg("text", { class: "tag opens", role: "link", tabindex: 0, x: width - 8, y: 16, click: enter }, "open ›"),
    label(detail, "detail", inset, 32, width - 2 * inset),
    svg("text", { class: "badge", x: width - 2, y: -4 }),
  );
}

function badge(node, { passes, untraced, ms }, run, flow) {
  const loops = node.chains?.filter((chain) => chain.loop) ?? [];
  const rounds = loops.reduce((sum, { port }) => sum + (run.edges.get(`${flow}:${node.id}:${port}`) ?? 0), untraced);
  const count = loops.length ? rounds : passes;
  return [(count > 1 || loops.length > 0) && `×${count}`, ms > 0 && duration(ms)].filter(Boolean).join(" · ");
}

/** `pick` is called with the id of a block that the user clicks on, and `open` with the name of a called flow. */
export function flowView(flow, pick, open) {
  const { boxes, frames, tags, edges, width, height } = layOutFlow(flow);
  const lines = new Map(edges.map((edge) => [edge, drawEdge(edge)]));
  const cards = new Map([...boxes.values()].map((box) => [box.node, drawBox(box, flow, pick, open)]));
  const edgeLayer = svg("g", {}, [...lines.values()]);
  const element = svg(
    "svg",
    { viewBox: `0 0 ${width} ${height}` },
    frames.map((frame) => svg("rect", { class: "frame", rx: 10, ...frame })),
    edgeLayer,
    tags.map(drawTag),
    [...cards.values()],
  );

  function light(run, picked) {
    element.classList.toggle("lit", Boolean(run));
    for (const [{ id }, line] of lines) lightEdge(line, Boolean(run?.edges.has(id)));
    for (const [node, card] of cards) {
      const counters = run?.nodes.get(nodeKey(flow.name, node.id));
      const join = boxes.has(node.join) ? undefined : run?.nodes.get(nodeKey(flow.name, node.join));
      const waitsForCallee = node.calls && counters && !join && !run.finish;
      const isRejected = run?.rejectedAt === nodeKey(flow.name, node.id);
      const failed = counters?.failures || join?.failures;
      card.dataset.state = !counters ? "" : counters.open || waitsForCallee ? "running" : failed ? "failed" : isRejected ? "rejected" : "ok";
      card.classList.toggle("picked", picked === nodeKey(flow.name, node.id));
      const text = card.querySelector(".badge");
      if (text) text.textContent = counters ? badge(node, counters, run, flow.name) : "";
    }
  }

  return { element, width, height, light, smallest: 0.9, entry: boxes.get("start").x };
}
