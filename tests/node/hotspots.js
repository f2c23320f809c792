// Allocates known amounts at four lines. `tests/e2e/sites.rs` says what each request does.
const { setTimeout: sleep } = require('node:timers/promises');

// An array takes 48 bytes, and 8 for each element.
const LENGTH = 122;
const KEPT = new Array(40_000).fill(null);
const AGED = new Array(40_000).fill(null);

function hot() { globalThis.sink = new Array(LENGTH); }
function warm() { globalThis.sink = new Array(LENGTH); }
function kept(step) { KEPT[step] = new Array(LENGTH); }
function aged(step) { AGED[step] = new Array(LENGTH); }

function some(first) {
  for (let step = first; step < first + 20; step++) {
    for (let count = 0; count < 9; count++) hot();
    for (let count = 0; count < 3; count++) warm();
    kept(step);
    aged(step);
  }
}

require('node:readline')
  .createInterface({ input: process.stdin })
  .on('line', async (request) => {
    for (let step = 0; request === 'work' && step < 40_000; step += 20) {
      some(step);
      await sleep(1);
    }
    if (request === 'drop') AGED.fill(null);
    gc();
    console.log('done');
  });
console.log('ready');
