// Compresses batches of events with the synchronous interface of Snappy.
const { compressSync } = require("snappy");

function packBatch(batch) {
  const events = Array.from({ length: 60 }, (_, i) => ({ batch, page: `/item/${i}`, kind: "view" }));
  return compressSync(Buffer.from(JSON.stringify(events))).length;
}

let n = 0;
setInterval(() => {
  n += 1;
  packBatch(n);
  if (n === 300) console.log("ready");
}, 5);
