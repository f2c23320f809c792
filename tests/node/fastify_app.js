// A healthy Fastify service with a bounded cache, under 200 requests a second. A worker checks sums
// with a native addon. It answers each line of input with the requests that it has served.
const assert = require('node:assert');
const http = require('node:http');
const { Worker, isMainThread, parentPort } = require('node:worker_threads');
const { crc32 } = require('@node-rs/crc32');

const product = (id) => JSON.parse(JSON.stringify({ id, name: `product ${id}`.repeat(8), tags: [`tag number ${id}`] }));

async function serve() {
  const catalog = Array.from({ length: Number(process.argv[2]) }, (_, id) => product(id));
  const recent = new Map();
  const worker = new Worker(__filename);
  const app = require('fastify')();
  app.get('/:id', async ({ params: { id } }) => {
    const page = { ...catalog[id % catalog.length], related: [product(id), product(id + 1)] };
    recent.set(id, page);
    if (recent.size > 300) recent.delete(recent.keys().next().value);
    worker.postMessage([page.name, crc32(page.name)]);
    return page;
  });
  const address = await app.listen({ host: '127.0.0.1', port: 0 });
  const agent = new http.Agent({ keepAlive: true });
  let served = 0;
  const visit = () =>
    http.get(`${address}/${served}`, { agent }, (reply) => {
      assert.equal(reply.statusCode, 200);
      if (++served === 500) console.log('ready');
      reply.resume().on('end', () => setTimeout(visit, 4));
    });
  visit();
  process.stdin.on('data', () => console.log(served));
}

if (isMainThread) serve();
else parentPort.on('message', ([text, sum]) => assert.equal(crc32(text), sum));
