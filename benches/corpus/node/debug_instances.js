// Handles jobs, and makes a debug logger for each of them.
const debug = require("debug");

function handleJob(id) {
  const log = debug(`worker:job:${id}`);
  log("started");
  const pages = Array.from({ length: 10 }, (_, page) => `${id}/${page}`);
  log("rendered %d pages", pages.length);
}

let n = 0;
setInterval(() => {
  n += 1;
  handleJob(n);
  if (n === 500) console.log("ready");
}, 3);
