// Builds elements. Strings become text nodes, never markup.

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name, value);
    else if (value !== undefined && value !== false) element.setAttribute(name, value);
  }
  element.append(...present(children));
  return element;
}

const present = (children) => children.flat(Infinity).filter((child) => child || child === 0);

export const html = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);

export const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

export const byId = (id) => document.getElementById(id);

/** Changes only what differs, so that a refresh keeps focus, selected text and scrolling. */
export function update(parent, ...children) {
  const next = present(children).map((child) => (typeof child === "string" ? new Text(child) : child));
  const old = [...parent.childNodes];
  next.forEach((child, i) => {
    if (!old[i]) parent.append(child);
    else if (child.id && child.id === old[i].id) update(old[i], [...child.childNodes]);
    else if (!child.isEqualNode(old[i])) old[i].replaceWith(child);
  });
  for (const child of old.slice(next.length)) child.remove();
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
