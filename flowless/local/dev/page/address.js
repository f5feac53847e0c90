// The address's fragment says what is shown: service, flow, run, block and pass.

/** As a `run`, it says that the last request had none. */
export const NO_RUN = "none";

let awaited;

export const wanted = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
export const address = (parts) => `#${new URLSearchParams(Object.entries(parts).filter(([, value]) => value))}`;

export function go(parts) {
  awaited = undefined;
  location.hash = address(parts);
}

/** Shows the flow's first run that starts after `since`, with this event id if one is given, once it is there. */
export function showNext({ service, flow, since, eventID }) {
  awaited = { service, flow, since, eventID, from: location.hash };
}

export function showAwaited(runs) {
  if (awaited?.from !== location.hash) return void (awaited = undefined);
  const { service, flow, since, eventID } = awaited;
  const isIt = (run) => (eventID ? run.start.detail.eventID === eventID : run.service === service && run.flow === flow);
  const run = runs.all.find((each) => each.start.ts >= since && isIt(each));
  if (run) go({ ...(wanted().flow && { service: run.service, flow: run.flow }), run: run.pid });
}
