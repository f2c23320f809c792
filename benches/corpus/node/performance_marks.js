// Times each poll of a queue with performance marks and a measure.
const mended = process.env.MENDED === "1";

function pollQueue(round) {
  performance.mark("poll-start");
  const due = Array.from({ length: 30 }, (_, task) => (task * round) % 17).sort();
  performance.mark("poll-end");
  performance.measure("poll", "poll-start", "poll-end");
  if (mended) {
    performance.clearMarks();
    performance.clearMeasures();
  }
  return due;
}

let n = 0;
setInterval(() => {
  n += 1;
  pollQueue(n);
  if (n === 300) console.log("ready");
}, 5);
