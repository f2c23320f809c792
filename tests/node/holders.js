// Plants data under each kind of holder, beside a catalogue whose size is the first argument.
// Each line of the input is run as code, and answered with its value.
// biome-ignore-all lint/correctness/noUnusedVariables: The lines of the input use them.
const { EventEmitter } = require('node:events');
const fs = require('node:fs');
const net = require('node:net');
const readline = require('node:readline');
const v8 = require('node:v8');

const COUNT = 2000;
class Base {}
class Item extends Base {
  constructor(number) {
    super();
    this.number = number;
    this.text = JSON.stringify(`item ${number}`.repeat(20));
  }
}
class Dead {}
const items = () => Array.from({ length: COUNT }, (_, number) => new Item(number));
const product = (id, page = '') =>
  JSON.parse(JSON.stringify({ id, name: `product ${id}`.repeat(5) + page, tags: [`tag number ${id}`] }));

class Service {
  #sessions = new Map(items().map((item) => [`secret-${item.number}`, item]));
  constructor() {
    this[`sec${COUNT}ret`] = items();
    this.notes = new WeakMap([...this.#sessions.values()].map((item) => [item, new Item(0)]));
  }
}

const catalog = new Map(Array.from({ length: Number(process.argv[2]) }, (_, id) => [id, product(id)]));
const cache = new Map();
const service = new Service();
const bus = new EventEmitter().setMaxListeners(0);
globalThis.registry = new Set(items());
const recall = (() => {
  const memo = items();
  return () => memo;
})();
for (const item of items()) bus.on('change', () => item);
for (const item of items()) setInterval(() => item, 1e6).unref();
const never = new Promise(() => {});
async function wait(payload) {
  await never;
  return payload;
}
wait(items());

// These stay in the heap until the next major collection, and only weak references lead to them.
let doomed = Array.from({ length: COUNT }, () => new Dead());
const weakly = [doomed.map((dead) => new WeakRef(dead)), new WeakMap(doomed.map((dead) => [dead, new Dead()]))];

function remember(id) {
  cache.set(`/products/${id}`, product(id, 'x'.repeat(1500)));
}

// Handles 200 requests a second.
function serve(isMended) {
  const began = performance.now();
  let id = 0;
  setInterval(() => {
    while (id < (performance.now() - began) / 5) {
      remember(id++);
      if (isMended && cache.size > 100) cache.delete(cache.keys().next().value);
    }
  }, 5).unref();
}

// Returns from a heap snapshot how many objects have each name, and the bytes that the catalogue retains.
function snapshot(path) {
  const { snapshot: { meta }, nodes, edges, strings } = JSON.parse(fs.readFileSync(v8.writeHeapSnapshot(path)));
  const width = meta.node_fields.length;
  const [name, size, edgeCount] = ['name', 'self_size', 'edge_count'].map((field) => meta.node_fields.indexOf(field));
  const [weak, context] = ['weak', 'context'].map((type) => meta.edge_types[0].indexOf(type));
  const firstEdges = [0];
  for (let node = 0; node < nodes.length; node += width) firstEdges.push(firstEdges.at(-1) + 3 * nodes[node + edgeCount]);
  const reach = (isBlocked) => {
    const reached = new Set([0]);
    for (const node of reached) {
      for (let edge = firstEdges[node / width]; edge < firstEdges[node / width + 1]; edge += 3) {
        if (edges[edge] !== weak && !isBlocked(edge)) reached.add(edges[edge + 2]);
      }
    }
    return [...reached];
  };
  const bytes = (some) => some.reduce((sum, node) => sum + nodes[node + size], 0);
  const all = reach(() => false);
  const rest = reach((edge) => edges[edge] === context && strings[edges[edge + 1]] === 'catalog');
  const isObject = (node) => meta.node_types[0][nodes[node]] === 'object';
  const count = (wanted) => all.filter((node) => isObject(node) && strings[nodes[node + name]] === wanted).length;
  const counts = Object.fromEntries(['Item', 'Timeout', 'Array', 'WeakRef'].map((wanted) => [wanted, count(wanted)]));
  return JSON.stringify({ counts, objects: all.length - rest.length, bytes: bytes(all) - bytes(rest) });
}

const server = net.createServer((socket) => {
  socket.session = items();
  socket.unref();
  gc();
  gc();
  doomed = null;
  console.log('ready');
});
server.listen(0, '127.0.0.1', async () => {
  await import('./exports.mjs');
  net.connect(server.address().port, '127.0.0.1').unref();
});
server.unref();
readline.createInterface({ input: process.stdin }).on('line', (line) => {
  // biome-ignore lint/security/noGlobalEval: The test drives this program.
  console.log(String(eval(line) ?? 'done'));
});
