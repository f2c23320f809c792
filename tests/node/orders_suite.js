// Has eight seconds of tests for `node --test`. With LEAK=1 they leak.
const { test } = require('node:test');
const { setTimeout: sleep } = require('node:timers/promises');

const seen = [];

function handle(order) {
  const lines = JSON.parse(JSON.stringify([`order ${order}`.repeat(40), order])); // order
  if (process.env.LEAK === '1') seen.push(lines);
}

for (let customer = 0; customer < 80; customer++) {
  test(`the orders of customer ${customer}`, async () => {
    for (let order = 0; order < 1000; order++) handle(order + customer);
    await sleep(100);
  });
}
