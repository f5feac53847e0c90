// The list of runs and of refused requests, with its filter and its search.

import { get, loader } from "./api.js";
import { byId, counted, html, update } from "./dom.js";
import { runRow } from "./run_view.js";

const MOST_LISTED = 500;

let matches;

const search = loader(
  async (text) => text && new Set(await get("search", { text })),
  (found) => {
    matches = found instanceof Set ? found : undefined;
    byId("search").dispatchEvent(new Event("found"));
  },
);

const words = () => byId("search").value.trim();
export const isFiltered = () => byId("only-failed").checked || Boolean(words());

/** Those of the runs that the user asks for. `revision` changes when the server has new ones. */
export function filtered(runs, revision) {
  search([words(), words() && revision], words());
  const isTroubled = (run) => run.state === "failed" || run.state === "rejected";
  return runs.filter((run) => (!byId("only-failed").checked || isTroubled(run)) && (!words() || !matches || matches.has(run.pid)));
}

const refusalRow = ({ id, ts, request, status, reason }) =>
  html(
    "div",
    { class: "refusal", "data-key": `refusal:${id}` },
    html("time", {}, new Date(ts).toLocaleTimeString("en-GB")),
    html("span", { class: "name", title: request }, request),
    html("span", { class: "outcome rejected" }, `refused ${status}`),
    html("small", {}, reason),
  );

/** `flow` is the id of the flow that is open, if one is. */
export function showHistory(listed, all, { refusals, tallies }, flow, current, link) {
  const holdsWords = ({ request, status, reason }) => words().toLowerCase().split(/\s+/).every((word) => `${request} ${status} ${reason}`.toLowerCase().includes(word));
  const refused = refusals.filter((each) => (!flow || !each.flow || each.flow === flow) && holdsWords(each));
  const items = [...listed.map((run) => [run.start.ts, () => runRow(run, current, link)]), ...refused.map((each) => [each.ts, () => refusalRow(each)])];
  const rows = items.sort(([a], [b]) => a - b).slice(-MOST_LISTED).reverse().map(([, row]) => row());

  const total = Object.entries(tallies).reduce((sum, [id, { runs }]) => sum + (!flow || id === flow ? runs : 0), 0);
  const gone = total - all.filter((run) => !flow || `flow:${run.service}/${run.flow}` === flow).length;
  const empty = isFiltered() ? "No run that is kept matches." : gone > 0 ? "" : flow ? "No runs yet." : "No runs yet. Open a flow to start one.";
  const notes = [
    !rows.length && empty,
    items.length > MOST_LISTED && `These are the newest ${MOST_LISTED}. Search to find the others.`,
    gone > 0 && `${counted(gone, "older run")} ${gone === 1 ? "is" : "are"} no longer kept.`,
  ];
  update(byId("runs"), notes.some(Boolean) && html("p", { class: "note", "data-key": "note" }, notes.filter(Boolean).join(" ")), rows);
}
