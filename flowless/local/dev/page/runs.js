// What the process events say of each run. Events may repeat, or come in any order.

const MAX_STEPS = 400;

export const nodeKey = (flow, node) => `${flow}:${node}`;

class Run {
  /** By `flow:node`: passes, failures, and how many passes are open. */
  nodes = new Map();
  /** By edge id: how often it was taken. */
  edges = new Map();
  /** The first passes through blocks, for the timeline. */
  steps = [];
  stepsLeftOut = 0;
  start;
  finish;
  #next = 0;
  #early = new Map();
  #openSteps = new Map();

  constructor(pid) {
    this.pid = pid;
  }

  get flow() {
    return this.start?.detail.flow;
  }

  get state() {
    if (!this.finish) return "running";
    return this.finish.detail.status === "failed" ? "failed" : "ok";
  }

  get outcome() {
    return this.finish?.detail.outcome ?? this.finish?.detail.status ?? "running";
  }

  accept(event) {
    if (event.seq >= this.#next) this.#early.set(event.seq, event);
    for (let next; (next = this.#early.get(this.#next)); this.#early.delete(this.#next++)) this.#apply(next);
  }

  #apply(event) {
    const { kind, detail } = event;
    if (kind === "proc.start") this.start = event;
    else if (kind === "proc.finish") this.finish = event;
    else if (kind === "node.enter") this.#enter(event);
    else if (kind === "node.exit") this.#exit(event);
    else if (kind === "edge.select") {
      this.#node(event);
      for (const { edgeId } of detail.taken ?? []) this.edges.set(edgeId, (this.edges.get(edgeId) ?? 0) + 1);
    }
  }

  #node({ flow, node }) {
    const key = nodeKey(flow, node);
    if (!this.nodes.has(key)) this.nodes.set(key, { passes: 0, failures: 0, open: 0, untraced: 0, ms: 0 });
    return this.nodes.get(key);
  }

  #enter(event) {
    const { flow, node, ts, detail } = event;
    const counters = this.#node(event);
    counters.passes += 1;
    counters.open += 1;
    if (["start", "end", "join"].includes(detail.type)) return;
    if (this.steps.length >= MAX_STEPS) {
      this.stepsLeftOut += 1;
      return;
    }
    const step = { flow, node, ts, title: String(detail.title), attempt: detail.attempt };
    this.steps.push(step);
    this.#openSteps.set(nodeKey(flow, node), step);
  }

  #exit(event) {
    const { status, durationMs, error, untraced = 0 } = event.detail;
    const counters = this.#node(event);
    counters.open -= 1;
    counters.failures += status === "error";
    counters.untraced += untraced;
    counters.ms += durationMs;
    const key = nodeKey(event.flow, event.node);
    Object.assign(this.#openSteps.get(key) ?? {}, { ms: durationMs, error, untraced });
    this.#openSteps.delete(key);
  }
}

const isEvent = (event) =>
  event?.v === 1 && typeof event.pid === "string" && Number.isInteger(event.seq) && event.detail instanceof Object;

export class Runs {
  #runs = new Map();

  accept(event) {
    if (!isEvent(event)) return;
    if (!this.#runs.has(event.pid)) this.#runs.set(event.pid, new Run(event.pid));
    this.#runs.get(event.pid).accept(event);
  }

  get(pid) {
    return this.#runs.get(pid);
  }

  /** Forgets every other run. */
  keep(pids) {
    const kept = new Set(pids);
    for (const pid of this.#runs.keys()) if (!kept.has(pid)) this.#runs.delete(pid);
  }

  /** Oldest first. */
  get all() {
    return [...this.#runs.values()].filter((run) => run.start);
  }

  /** The runs linked to this one across queues, each after its sender, with its depth. */
  family(run) {
    const sent = new Map();
    for (const other of this.all) {
      const sender = other.start.detail.parentPid;
      if (sender) sent.set(sender, [...(sent.get(sender) ?? []), other]);
    }
    let root = run;
    for (let sender; (sender = this.get(root.start.detail.parentPid))?.start; ) root = sender;
    const below = (member, depth) => [
      { run: member, depth },
      ...(sent.get(member.pid) ?? []).flatMap((child) => below(child, depth + 1)),
    ];
    return below(root, 0);
  }
}
