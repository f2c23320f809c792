// An HTTP server with a client of its own. With "leak" it keeps a receipt of each request.
// It answers each line of input with the requests served and its CPU seconds so far.
const http = require('node:http');

class Product {
  constructor(id) {
    Object.assign(this, { id, name: `product ${id}`, price: id % 97 });
  }
}
class Receipt {
  constructor(lines) {
    this.lines = lines.map((it) => it.id);
  }
}

const products = Array.from({ length: Number(process.argv[3] ?? 200_000) }, (_, id) => new Product(id));
const receipts = [];
let served = 0;

const server = http.createServer((_request, response) => {
  const from = (served++ * 20) % (products.length - 20);
  const lines = products.slice(from, from + 20);
  for (let copy = 0; copy < 10; copy++) receipts.push(new Receipt(lines));
  if (process.argv[2] !== 'leak') receipts.length = 0;
  response.end(JSON.stringify(lines));
});
server.listen(0, '127.0.0.1', () => {
  const options = { port: server.address().port, host: '127.0.0.1', agent: new http.Agent({ keepAlive: true }) };
  const ask = () => http.get(options, (reply) => reply.resume().on('end', ask));
  for (let client = 0; client < 4; client++) ask();
  console.log('ready');
});

require('node:readline')
  .createInterface({ input: process.stdin })
  .on('line', (line) => {
    if (line === 'gc') gc();
    const { user, system } = process.cpuUsage();
    console.log(served, (user + system) / 1e6);
  })
  .on('close', () => process.exit());
