// Places a flow's blocks from top to bottom. A composite is a frame with one column for each sub-flow.

import { shortened, textWidth } from "./dom.js";

const CARD = { width: 196, height: 40 };
const END = { width: 64, height: 24 };
const GAP = 18;
const COLUMN_GAP = 22;
const PADDING = 18;
const FAN_OUT = 46;
const TAG_WIDTH = 170;
const MARGIN = 20;

const bottom = (box) => [box.x, box.y + box.height];
const middle = (box) => box.y + box.height / 2;

export function layOutFlow(flow) {
  const nodes = new Map(flow.nodes.map((node) => [node.id, { ...node, edges: [] }]));
  for (const edge of flow.edges) nodes.get(edge.from).edges.push(edge);
  const drawing = { boxes: new Map(), frames: [], tags: [], edges: [] };

  // Sizes are given as the reach to the left and to the right of the line that the flow runs down.
  function measure(node) {
    const half = CARD.width / 2;
    const isRoot = node.id === "start";
    if (!isRoot && !node.chains?.some((chain) => chain.blocks.length)) {
      return { node, left: half, right: half, height: CARD.height };
    }
    const bypasses = node.edges.filter(({ port }) => port === "pass" || port === "done");
    const chains = [...node.chains, ...bypasses.map(({ port }) => ({ port, label: port, blocks: [] }))];
    const columns = chains.filter((chain) => chain.blocks.length || !chain.catches).map(measureColumn);
    let reach = 0;
    for (const column of columns) {
      column.offset = reach + column.left;
      reach = column.offset + column.right + COLUMN_GAP;
    }
    const choices = columns.filter((column) => !column.catches && column.port !== "done");
    const axis = (choices[0].offset + choices.at(-1).offset) / 2;
    for (const column of columns) column.offset -= axis;
    const fanOut = columns.length > 1 || columns[0].tag ? FAN_OUT : GAP;
    const inner = Math.max(...columns.map((column) => column.height));
    return {
      node,
      columns,
      fanOut,
      left: Math.max(axis, half) + PADDING + (columns.some((column) => column.loop) ? 6 : 0),
      right: Math.max(reach - COLUMN_GAP - axis, half) + PADDING,
      height: CARD.height + fanOut + inner + GAP + (columns.some((column) => column.loop) ? 12 : 0),
    };
  }

  function measureColumn(chain) {
    const blocks = chain.blocks.map((id) => measure(nodes.get(id)));
    const tag = shortened(chain.label, "tag", TAG_WIDTH);
    const half = textWidth(tag, "tag") / 2 + 8;
    return {
      ...chain,
      blocks,
      tag,
      left: Math.max(half, ...blocks.map((block) => block.left)),
      right: Math.max(half, ...blocks.map((block) => block.right)),
      height: blocks.reduce((sum, block) => sum + block.height + gapAfter(block), -GAP),
    };
  }

  const gapAfter = (block) => (block.columns ? GAP + 8 : GAP);
  const draw = (edge, points, more) => drawing.edges.push({ id: edge.id, port: edge.port, points, ...more });

  /** Gives the box that the block's own edges leave from. */
  function place(block, x, y) {
    const { node, columns } = block;
    const head = { node, x, y, ...CARD };
    drawing.boxes.set(node.id, head);
    if (!columns) return { ...head, node: nodes.get(node.join ?? node.id) };

    const isRoot = node.id === "start";
    const joinY = y + block.height;
    const size = isRoot ? END : { width: 10, height: 10 };
    const join = { node: nodes.get(node.join), x, y: joinY - (isRoot ? 0 : 5), ...size };
    drawing.boxes.set(node.join, join);
    if (!isRoot) {
      const top = middle(head);
      const frame = { x: x - block.left, y: top, width: block.left + block.right, height: joinY + 12 - top };
      drawing.frames.push(frame);
    }
    const busY = y + CARD.height + 10;
    const top = y + CARD.height + block.fanOut;
    const handler = columns.find((column) => column.catches);

    /** The rest of the way from a point inside this composite to an edge's target. */
    function towards(target, fromX) {
      if (target === node.id) {
        const lane = x - block.left + 10;
        return [[fromX, joinY - 16], [lane, joinY - 16], [lane, busY - 22], [x - CARD.width / 2, busY - 22]];
      }
      if (target !== node.join) return [[fromX, busY], [x + handler.offset, busY], [x + handler.offset, top]];
      if (fromX === x) return [[x, join.y]];
      return [[fromX, middle(join)], [x + (Math.sign(fromX - x) * join.width) / 2, middle(join)]];
    }
    const pointed = (edge) => edge.to !== node.join || isRoot;

    for (const edge of node.edges) {
      const column = columns.find(({ port, catches }) => !catches && (isRoot || port === edge.port));
      if (column) {
        const columnX = x + column.offset;
        const rest = column.blocks.length ? [[columnX, top]] : towards(edge.to, columnX);
        draw(edge, [bottom(head), [x, busY], [columnX, busY], ...rest], { pointed: pointed(edge) });
      } else {
        const lane = x + block.right - 5;
        const points = [[x + CARD.width / 2, busY - 22], [lane, busY - 22], ...towards(edge.to, lane)];
        draw(edge, points, { rare: true });
      }
    }

    for (const column of columns) {
      const columnX = x + column.offset;
      if (column.tag) drawing.tags.push({ ...column, x: columnX, y: busY + 16 });
      if (column.catches) {
        const points = [[x, busY], [columnX, busY], [columnX, top]];
        drawing.edges.push({ points, pointed: true, hint: true });
      }
      let blockY = top;
      column.blocks.forEach((inner, index) => {
        const exit = place(inner, columnX, blockY);
        blockY += inner.height + gapAfter(inner);
        for (const edge of exit.node.edges) {
          const rare = edge.port !== "next";
          const isLast = index + 1 === column.blocks.length;
          if (rare && !(isLast && edge.to === node.join && !column.loop)) {
            const lane = columnX + column.right + COLUMN_GAP / 2;
            const side = [[columnX + exit.width / 2, middle(exit)], [lane, middle(exit)]];
            draw(edge, [...side, ...towards(edge.to, lane)], { rare: true, pointed: pointed(edge) });
          } else if (!isLast) {
            draw(edge, [bottom(exit), [columnX, blockY]], { pointed: true });
          } else {
            draw(edge, [bottom(exit), ...towards(edge.to, columnX)], { rare, pointed: pointed(edge) });
          }
        }
      });
    }
    return join;
  }

  const root = measure(nodes.get("start"));
  place(root, MARGIN + root.left, MARGIN);
  return { ...drawing, width: root.left + root.right + 2 * MARGIN, height: root.height + END.height + 2 * MARGIN };
}
