// A primary with two workers. For each line of input it asks both of them, and says when they have answered.
const cluster = require('node:cluster');
const { once } = require('node:events');

async function lead() {
  cluster.setupPrimary({ inspectPort: 0 });
  const workers = [cluster.fork(), cluster.fork()];
  const answers = () => Promise.all(workers.map((worker) => once(worker, 'message')));
  await answers();
  console.log('ready');
  for await (const line of require('node:readline').createInterface({ input: process.stdin })) {
    for (const worker of workers) worker.send(line);
    await answers();
    console.log('workers have answered');
  }
  cluster.disconnect();
}

if (cluster.isPrimary) {
  lead();
} else {
  process.on('message', (line) => process.send(line));
  process.send('started');
}
