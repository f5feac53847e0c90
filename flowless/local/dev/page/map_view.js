// Draws the service map. A source is the top line of its flow's card.

import { arrowhead, counted, label, lightEdge, shortened, svg, update } from "./dom.js";
import { layOutMap } from "./map_layout.js";
import { nodeKey } from "./runs.js";

const FLOW = { width: 196, height: 44 };
const CHANNEL = { width: 136, height: 40 };
const SOURCE_HEIGHT = 22;

function drawLink({ from, to, kind, points, backward }) {
  const bend = ([x, y], i) => {
    const [fromX, fromY] = points[i];
    const half = (fromX + x) / 2;
    return backward ? `L${x} ${y}` : `C${half} ${fromY} ${half} ${y} ${x} ${y}`;
  };
  const [x, y] = points.at(-1);
  return svg(
    "g",
    { class: `edge ${kind}`, "data-from": from, "data-to": to },
    svg("path", { class: "line", d: `M${points[0]}${points.slice(1).map(bend).join("")}` }),
    arrowhead(backward ? points.at(-2) : [x - 1, y], [x, y]),
  );
}

function drawBox(box, open) {
  const { id, kind, x, y, width, height, source } = box;
  const top = source ? SOURCE_HEIGHT : 0;
  const inset = kind === "flow" ? 10 : 15;
  const link = box.external ? {} : { role: "link", tabindex: 0, click: () => open(box) };
  return svg(
    "g",
    { class: `node ${kind}${box.external ? " external" : ""}`, "data-id": id, transform: `translate(${x} ${y})`, ...link },
    svg("title", {}, [source?.label, `${kind} ${box.label}`, `service ${box.service}`].filter(Boolean).join("\n")),
    svg("rect", { class: "card", width, height, rx: kind === "flow" ? 7 : height / 2 }),
    source && svg("rect", { class: "source", x: 3, y: 3, width: width - 6, height: SOURCE_HEIGHT - 3, rx: 5 }),
    source && label(source.label, "tag", inset, 16.5, width - 2 * inset),
    label(box.label, "title", inset, top + (kind === "flow" ? 19 : 17), width - 2 * inset),
    svg("text", { class: "detail", x: inset, y: top + (kind === "flow" ? 35 : 31) }),
    svg("text", { class: "badge", x: width - 2, y: -4 }, box.owner),
  );
}

function describe(box, { tallies, queues }) {
  if (box.external) return [box.arn ? `outside ${box.kind}` : `${box.kind} of ${box.service}`];
  const own = queues.filter((queue) => queue.node === box.id);
  const total = (key) => own.reduce((sum, queue) => sum + queue[key], 0);
  const dead = total("dead") && `${total("dead")} dead`;
  if (box.kind !== "flow") return [total("held") ? `${total("held")} queued` : box.kind, dead];
  const { runs, failures, rejections } = tallies[box.id] ?? {};
  const text = runs ? counted(runs, "run") : box.isCalled ? "called by flows" : "no runs yet";
  const troubles = Object.entries({ failed: failures, rejected: rejections }).filter(([, count]) => count);
  return [text, dead || troubles.map(([word, count]) => `${count.toLocaleString("en")} ${word}`).join(", ")];
}

/** `open` is called with the node that the user clicks on. */
export function mapView({ nodes, edges }, open) {
  const sources = new Map(nodes.filter(({ kind }) => kind === "source").map((node) => [node.id, node]));
  const sourceOf = new Map(edges.filter(({ from }) => sources.has(from)).map(({ from, to }) => [to, sources.get(from)]));
  const several = new Set(nodes.filter(({ external }) => !external).map(({ service }) => service)).size > 1;
  const sized = nodes
    .filter(({ id }) => !sources.has(id))
    .map((node) => {
      const source = sourceOf.get(node.id);
      const { width, height } = node.kind === "flow" ? FLOW : CHANNEL;
      const owner = several && !node.external && node.service;
      const isCalled = edges.some(({ to, kind }) => to === node.id && kind === "calls");
      return { ...node, source, owner, isCalled, width, height: height + (source ? SOURCE_HEIGHT : 0) };
    });
  const { boxes, links, width, height } = layOutMap(sized, edges.filter(({ from }) => !sources.has(from)));
  const lines = new Map(links.map((link) => [link, drawLink(link)]));
  const cards = new Map(boxes.map((box) => [box, drawBox(box, open)]));
  const edgeLayer = svg("g", {}, [...lines.values()]);
  const element = svg("svg", { class: "map", viewBox: `0 0 ${width} ${height}` }, edgeLayer, [...cards.values()]);

  /** Lights what these runs passed through. A flow shows the state of its last run among them. */
  function light(runs, figures) {
    const states = new Map();
    const entered = new Set();
    for (const run of runs) {
      for (const box of boxes) {
        if (box.kind !== "flow" || box.service !== run.service || !run.nodes.has(nodeKey(box.label, "start"))) continue;
        const end = run.nodes.get(nodeKey(box.label, "end"));
        const isOwn = box.label === run.flow;
        states.set(box.id, isOwn || !end ? run.state : end.failures ? "failed" : "ok");
        if (isOwn) entered.add(box.id);
      }
    }
    const passed = (link, run) =>
      run.service === link.source.service &&
      link.blocks.some((key) => run.nodes.get(key)?.passes > run.nodes.get(key)?.failures);
    for (const [link, line] of lines) {
      // A computed subject may be any of several, so only its consumer's run shows which it was.
      const arrived = !link.computed || link.target.out.some(({ to }) => entered.has(to));
      const taken = link.blocks ? arrived && runs.some((run) => passed(link, run)) : entered.has(link.to);
      lightEdge(line, taken);
      for (const end of taken ? [link.source, link.target] : []) if (end.kind !== "flow") states.set(end.id, "ok");
    }
    for (const [box, card] of cards) {
      card.dataset.state = states.get(box.id) ?? "";
      const [text, trouble] = describe(box, figures);
      const warning = trouble ? [" · ", svg("tspan", { class: "trouble" }, trouble)] : [];
      update(card.querySelector(".detail"), shortened(text, "detail", box.width - 24), warning);
    }
  }

  return { element, width, height, light, smallest: 0.7 };
}
