// The drawing in the middle of the page, and its zoom.

import { address } from "./address.js";
import { byId, counted, html } from "./dom.js";

let view;
let zoom;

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

/** `moved` says that it is of another flow than the last one. */
export function drawStage(drawing, moved, model, service, flow) {
  view = drawing;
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
    : `${names} · ${counted(model.services.flatMap(({ flows }) => flows).length, "flow")} · click one`;
}

new ResizeObserver(() => resize()).observe(byId("canvas"));
byId("flows").addEventListener("change", (event) => (location.hash = event.target.value));
byId("zoom-in").addEventListener("click", () => resize(Math.min(3, scale() * 1.25)));
byId("zoom-out").addEventListener("click", () => resize(Math.max(0.1, scale() / 1.25)));
byId("zoom-fit").addEventListener("click", () => resize(fitted()));
byId("canvas").addEventListener("keydown", (event) => event.key === "Enter" && event.target.dispatchEvent(new Event("click")));
