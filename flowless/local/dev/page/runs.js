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
  #callers = new Map();

  constructor(pid) {
    this.pid = pid;
  }

  get flow() {
    return this.start?.detail.flow;
  }

  get state() {
    if (!this.finish) return "running";
    return this.verdict || (this.finish.detail.status === "failed" ? "failed" : "ok");
  }

  /** As `flow:node`, the block at which it failed or was rejected. */
  get culprit() {
    if (this.state === "failed" && this.finish.detail.error) return this.finish.detail.error.replace(/^\S+ at /, "");
    return this.state === "rejected" ? (this.rejectedAt ?? undefined) : undefined;
  }

  get outcome() {
    return this.finish?.detail.outcome ?? this.finish?.detail.status ?? "running";
  }

  accept(event) {
    if (event.seq >= this.#next) this.#early.set(event.seq, event);
    for (let next; (next = this.#early.get(this.#next)); this.#early.delete(this.#next++)) this.#apply(next);
  }

  #apply(event) {
    const { kind } = event;
    if (kind === "proc.start") this.start = event;
    else if (kind === "proc.finish") this.#end(event);
    else if (kind === "node.enter") this.#enter(event);
    else if (kind === "node.exit") this.#exit(event);
    else if (kind === "edge.select") this.#select(event);
    else if (kind === "flow.jump" && event.detail.ret) this.#callers.set(event.detail.to?.flow, this.#open(event).at(-1));
  }

  #node({ flow, node }) {
    const key = nodeKey(flow, node);
    if (!this.nodes.has(key)) this.nodes.set(key, { passes: 0, failures: 0, open: 0, untraced: 0, ms: 0, steps: 0 });
    return this.nodes.get(key);
  }

  /** A node's unfinished steps. Branches of a fork can be in the same callee at once. */
  #open({ flow, node }) {
    const key = nodeKey(flow, node);
    if (!this.#openSteps.has(key)) this.#openSteps.set(key, []);
    return this.#openSteps.get(key);
  }

  #enter(event) {
    const { flow, node, ts, detail } = event;
    const counters = this.#node(event);
    counters.passes += 1;
    counters.open += 1;
    counters.isJoin = detail.type === "join";
    const comesRound = this.#open(event).at(-1)?.isLoop;
    if (comesRound || ["start", "end", "join"].includes(detail.type)) return;
    const step = { flow, node, ts, title: String(detail.title), pass: ++counters.steps, caller: this.#callers.get(flow) };
    this.#open(event).push(step);
    if (this.steps.length < MAX_STEPS) this.steps.push(step);
    else this.stepsLeftOut += 1;
  }

  #select(event) {
    const { taken = [], pruned = [] } = event.detail;
    this.#node(event);
    for (const { edgeId } of taken) this.edges.set(edgeId, (this.edges.get(edgeId) ?? 0) + 1);
    const has = (port) => [...taken, ...pruned].some(({ edgeId }) => edgeId.endsWith(`:${port}`));
    Object.assign(this.#open(event).at(-1) ?? {}, { isHead: !has("next"), isLoop: has("done") });
  }

  /** A composite's step lasts from its head to its join. */
  #exit(event) {
    const { flow, node, ts } = event;
    const { status, durationMs, error, untraced = 0 } = event.detail;
    const counters = this.#node(event);
    counters.open -= 1;
    counters.failures += status === "error";
    counters.untraced += untraced;
    counters.ms += durationMs;
    const open = this.#open(counters.isJoin ? { flow, node: node.slice(0, -".end".length) } : event);
    const step = open.at(-1);
    if (!step) return;
    if (counters.isJoin) {
      const isPassedOn = !error?.endsWith(` at ${nodeKey(flow, step.node)}`);
      Object.assign(open.pop(), { ms: ts - step.ts, error, isPassedOn });
    } else if (step.isHead) Object.assign(step, { untraced, error });
    else Object.assign(open.pop(), { ms: durationMs, error });
  }

  #end(event) {
    this.finish = event;
    // A timeout visits no joins.
    for (const step of [...this.#openSteps.values()].flat()) step.ms = event.ts - step.ts;
    this.#openSteps.clear();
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
    return [...this.#runs.values()].filter((run) => run.start).sort((a, b) => a.start.ts - b.start.ts);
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
