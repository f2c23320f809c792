// biome-ignore-all lint/correctness/noUnusedVariables: The lines that a test sends call these.
// biome-ignore-all lint/security/noGlobalEval: Running those lines is this program's job.
// Objects in known numbers. It runs each line of its input, and then prints what that gave, or "done".

class Order {
  constructor(id) {
    this.id = id;
    this.total = 0;
  }
}
class Refund extends Order {}
function Legacy() {
  this.a = null;
}
class Größe {}

const make = (count, one) => Array.from({ length: count }, (_, at) => one(at));
const kept = {
  orders: make(200_000, (at) => new Order(at)),
  refunds: make(30_000, (at) => new Refund(at)),
  legacy: make(20_000, () => new Legacy()),
  foreign: make(10_000, () => new Größe()),
  dates: make(7_000, (at) => new Date(at)),
  handlers: make(40_000, (at) => function onReceipt() { return at; }),
  lines: make(20_000, (at) => Buffer.from(String(at).padEnd(1500)).toString('latin1')),
};

// It never lets the event loop turn.
function spinUntil(file) {
  console.log('spinning');
  while (!require('node:fs').existsSync(file)) kept.brief = make(10_000, (at) => new Order(at));
}

function work(count) {
  const code = `class Job {} const jobs = Array.from({ length: ${count} }, () => new Job());
    require('worker_threads').parentPort.on('message', () => gc() ?? jobs);`;
  return new (require('node:worker_threads').Worker)(code, { eval: true });
}

let answer;
require('node:readline')
  .createInterface({ input: process.stdin })
  .on('line', (line) => {
    answer = 'done';
    eval(line);
    console.log(String(answer));
  });
console.log('ready');
