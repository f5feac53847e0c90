// Places the service map in columns, so that messages travel from left to right.

const COLUMN_GAP = 46;
const ROW_GAP = 22;
const GROUP_GAP = 34;
const MARGIN = 24;
const LONERS_IN_A_ROW = 4;
const SWEEPS = 6;

const mean = (numbers) => numbers.reduce((sum, number) => sum + number, 0) / numbers.length;

/** `nodes` have an id, a width and a height. Gives them `x` and `y`, and the edges their `points`. */
export function layOutMap(nodes, edges) {
  const boxes = new Map(nodes.map((node) => [node.id, { ...node, before: [], after: [], out: [], rank: 0 }]));
  const links = edges.map((edge) => ({ ...edge, source: boxes.get(edge.from), target: boxes.get(edge.to) }));
  for (const link of links) link.source.out.push(link);
  rank([...boxes.values()], links);

  // An edge that skips columns keeps a lane free in each of them.
  const all = [...boxes.values()];
  for (const link of links.filter(({ backward }) => !backward)) {
    link.stops = [link.source];
    for (let column = link.source.rank + 1; column < link.target.rank; column++) {
      link.stops.push({ rank: column, width: 0, height: 0, before: [], after: [] });
    }
    all.push(...link.stops.slice(1));
    link.stops.push(link.target);
    link.stops.slice(1).forEach((stop, i) => {
      stop.before.push(link.stops[i]);
      link.stops[i].after.push(stop);
    });
  }

  const widths = [];
  for (const box of all) widths[box.rank] = Math.max(widths[box.rank] ?? 0, box.width);
  const lefts = widths.map((_, column) => widths.slice(0, column).reduce((x, w) => x + w + COLUMN_GAP, MARGIN));
  for (const box of all) box.x = lefts[box.rank] + (box.id ? (widths[box.rank] - box.width) / 2 : 0);

  let top = MARGIN;
  const groups = connectedGroups(all);
  for (const group of groups.filter((members) => members.length > 1)) top = arrange(group, top) + GROUP_GAP;
  const loners = groups.filter((members) => members.length === 1).flat();
  loners.forEach((box, i) => {
    box.x = MARGIN + (i % LONERS_IN_A_ROW) * (widths[0] + COLUMN_GAP);
    box.y = top + Math.floor(i / LONERS_IN_A_ROW) * (Math.max(...loners.map(({ height }) => height)) + ROW_GAP);
  });

  for (const link of links) link.points = link.backward ? wayBack(link) : wayForward(link, widths, lefts);
  return {
    boxes: [...boxes.values()],
    links,
    width: Math.max(0, ...all.map((box) => box.x + box.width)) + MARGIN,
    height: Math.max(0, ...all.map((box) => box.y + box.height)) + MARGIN,
  };
}

/** Each box goes one column past its furthest sender. Edges that close a cycle do not count. */
function rank(boxes, links) {
  const finished = new Set();
  const open = new Set();
  function visit(box) {
    if (finished.has(box)) return;
    open.add(box);
    for (const link of box.out) {
      if (open.has(link.target)) link.backward = true;
      else visit(link.target);
    }
    open.delete(box);
    finished.add(box);
  }
  const targets = new Set(links.map((link) => link.target));
  [...boxes.filter((box) => !targets.has(box)), ...boxes.filter((box) => box.kind !== "flow"), ...boxes].forEach(visit);
  for (const box of [...finished].reverse()) {
    for (const { target, backward } of box.out) if (!backward) target.rank = Math.max(target.rank, box.rank + 1);
  }
}

function connectedGroups(boxes) {
  const seen = new Set();
  const from = (box) => (seen.has(box) ? [] : (seen.add(box), [box, ...[...box.after, ...box.before].flatMap(from)]));
  return boxes.map(from).filter((group) => group.length);
}

/** Moves each box towards its neighbours, which untangles the edges. Gives the group's lower edge. */
function arrange(group, top) {
  const columns = [];
  for (const box of group) (columns[box.rank] ??= []).push(box);
  for (const column of columns) stack(column, () => 0);
  for (let sweep = 0; sweep <= SWEEPS; sweep++) {
    const side = sweep % 2 ? "after" : "before";
    for (const column of side === "after" ? columns.toReversed() : columns) {
      stack(column, (box) => (box[side].length ? mean(box[side].map(centre)) : centre(box)));
    }
  }
  const shift = top - Math.min(...group.map((box) => box.y));
  for (const box of group) box.y += shift;
  return Math.max(...group.map((box) => box.y + box.height));
}

const centre = (box) => box.y + box.height / 2;

/** Puts the boxes as near to their wanted centres as they can be without overlapping. */
function stack(column, wanted) {
  const wishes = new Map(column.map((box) => [box, wanted(box)]));
  column.sort((a, b) => wishes.get(a) - wishes.get(b));
  const clusters = [];
  for (const box of column) {
    let cluster = { members: [box], tops: [wishes.get(box) - box.height / 2], height: box.height + ROW_GAP };
    while (clusters.length && mean(clusters.at(-1).tops) + clusters.at(-1).height > mean(cluster.tops)) {
      const above = clusters.pop();
      cluster = {
        members: [...above.members, ...cluster.members],
        tops: [...above.tops, ...cluster.tops.map((y) => y - above.height)],
        height: above.height + cluster.height,
      };
    }
    clusters.push(cluster);
  }
  for (const { members, tops } of clusters) {
    let y = mean(tops);
    for (const box of members) {
      box.y = y;
      y += box.height + ROW_GAP;
    }
  }
}

function wayForward({ stops, source, target }, widths, lefts) {
  const points = stops.flatMap((stop) => [
    [lefts[stop.rank], centre(stop)],
    [lefts[stop.rank] + widths[stop.rank], centre(stop)],
  ]);
  return [[source.x + source.width, centre(source)], ...points.slice(1, -1), [target.x, centre(target)]];
}

function wayBack({ source, target }) {
  const under = (box) => [box.x + box.width / 2, box.y + box.height];
  const y = Math.max(under(source)[1], under(target)[1]) + ROW_GAP / 2 + 2;
  return [under(source), [under(source)[0], y], [under(target)[0], y], under(target)];
}
