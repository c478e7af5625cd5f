import dagre from '@dagrejs/dagre';
import type { AgentDefinition } from '../../../src/client/index.js';

export const NODE = { width: 164, height: 52 };
const LABEL_CHARS = 28;
const CHAR_PX = 6.6;

interface Point {
  x: number;
  y: number;
}

export interface Layout {
  width: number;
  height: number;
  nodes: (Point & { name: string; about: string })[];
  edges: (Point & { key: string; from: string; to: string; label: string; path: string })[];
}

export function layOut({ nodes = {}, start }: AgentDefinition): Layout {
  const graph = new dagre.graphlib.Graph({ multigraph: true });
  graph.setGraph({ ranksep: 40, nodesep: 36, marginx: 20, marginy: 20 });
  // A loop is cut where a walk from the first node closes it, so the start must come first.
  const names = Object.keys(nodes).sort((a, b) => Number(b === start) - Number(a === start));
  for (const name of names) graph.setNode(name, { ...NODE });
  for (const [from, node] of Object.entries(nodes)) {
    const cases = (node.cases ?? []) as { when: string; next: string[] }[];
    const ways = [...cases, { when: cases.length > 0 ? 'otherwise' : '', next: node.next ?? [] }];
    for (const [index, { when, next }] of ways.entries()) {
      const label = when.length > LABEL_CHARS ? `${when.slice(0, LABEL_CHARS - 1)}…` : when;
      for (const to of next)
        graph.setEdge(
          from,
          to,
          { label, width: label.length * CHAR_PX, height: label ? 16 : 0, labelpos: 'c' },
          `${index}`,
        );
    }
  }
  dagre.layout(graph);
  const { width = 0, height = 0 } = graph.graph();
  return {
    width,
    height,
    nodes: names.map((name) => {
      const [{ x, y }, node] = [graph.node(name), nodes[name]];
      const about = [name === start && 'start', node?.type, node?.tool ?? node?.agent, node?.wait_for && 'join'];
      return { name, x, y, about: about.filter(Boolean).join(' · ') };
    }),
    edges: graph.edges().map((edge) => {
      const { points, label, x = 0, y = 0 } = graph.edge(edge);
      return {
        key: `${edge.v} ${edge.w} ${edge.name}`,
        from: edge.v,
        to: edge.w,
        label,
        x,
        y,
        path: curveThrough(points),
      };
    }),
  };
}

function curveThrough(points: Point[]): string {
  const steps = points.map(({ x, y }, index) => {
    const next = points[index + 1];
    if (index === 0 || !next) return `${index === 0 ? 'M' : 'L'}${x} ${y}`;
    return `Q${x} ${y} ${(x + next.x) / 2} ${(y + next.y) / 2}`;
  });
  return steps.join('');
}
