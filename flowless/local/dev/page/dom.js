// Builds elements. Strings become text nodes, never markup.

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name, value);
    else if (value !== undefined && value !== null && value !== false) element.setAttribute(name, value);
  }
  element.append(...present(children));
  return element;
}

const present = (children) => children.flat(Infinity).filter((child) => child || child === 0);

export const html = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);

export const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

export const byId = (id) => document.getElementById(id);

const keyOf = (node) => node.dataset?.key ?? (node.id || undefined);

function copyAttributes(from, to) {
  for (const { name } of [...to.attributes]) if (!from.hasAttribute(name)) to.removeAttribute(name);
  for (const { name, value } of from.attributes) if (to.getAttribute(name) !== value) to.setAttribute(name, value);
}

/**
 * Changes only what differs, so that a refresh keeps focus, selected text and scrolling. An element with an id
 * or a `data-key` stays the same element. With `data-own` it looks after its own contents.
 */
export function update(parent, ...children) {
  const old = [...parent.childNodes];
  const keyed = new Map(old.filter(keyOf).map((node) => [keyOf(node), node]));
  const plain = old.filter((node) => !keyOf(node));
  const next = present(children).map((given) => {
    const child = given instanceof Node ? given : new Text(given);
    const twin = keyOf(child) ? keyed.get(keyOf(child)) : plain.shift();
    if (!twin || !keyOf(child)) return twin?.isEqualNode(child) ? twin : child;
    if (twin !== child && !child.hasAttribute("data-own") && !twin.isEqualNode(child)) {
      copyAttributes(child, twin);
      update(twin, [...child.childNodes]);
    }
    return twin;
  });
  const staying = new Set(next);
  for (const node of old) if (!staying.has(node)) node.remove();
  next.reduce((place, node) => (node === place ? place.nextSibling : (parent.insertBefore(node, place), place)), parent.firstChild);
}

const ruler = document.createElement("canvas").getContext("2d");
const SANS = "system-ui, sans-serif";
// These agree with the classes of the same names in inspector.css.
const FONTS = { title: `600 13px ${SANS}`, detail: `11px ${SANS}`, tag: `11px ${SANS}` };

export function textWidth(text, style) {
  ruler.font = FONTS[style];
  return ruler.measureText(text).width;
}

export function shortened(text, style, width) {
  if (textWidth(text, style) <= width) return text;
  const characters = [...text].slice(0, width / 2);
  while (characters.length && textWidth(`${characters.join("")}…`, style) > width) characters.pop();
  return `${characters.join("")}…`;
}

export const label = (text, style, x, y, width) => svg("text", { class: style, x, y }, shortened(text, style, width));

export function duration(ms) {
  if (ms === undefined) return "…";
  if (ms < 1) return "<1 ms";
  return ms < 1000 ? `${ms} ms` : `${(ms / 1000).toFixed(ms < 10000 ? 2 : 1)} s`;
}

export function span(seconds) {
  const [size, unit] = [[86400, "d"], [3600, "h"], [60, "min"]].find(([least]) => seconds >= least * 0.99) ?? [1, "s"];
  return `${Math.round((seconds / size) * 10) / 10} ${unit}`;
}

export const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

export const arrowhead = ([fromX, fromY], [x, y]) =>
  svg("path", {
    class: "arrow",
    d: "M0 0L-7 -4L-7 4Z",
    transform: `translate(${x} ${y}) rotate(${(Math.atan2(y - fromY, x - fromX) * 180) / Math.PI})`,
  });

export function lightEdge(edge, taken) {
  // Edges share stretches, so the lit ones go on top.
  if (taken && !edge.classList.contains("taken")) edge.parentNode.append(edge);
  edge.classList.toggle("taken", taken);
}
