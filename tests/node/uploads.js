// Each of three workers keeps 1 MB of buffers a second. The last of them starts two seconds late.
const cluster = require('node:cluster');

const uploads = [];

function receive() {
  const upload = Buffer.alloc(10_000, 1); // buffer
  // A view has the same data, which must count once.
  uploads.push(upload, upload.subarray(1));
}

if (cluster.isPrimary) {
  for (const delay of [0, 0, 2000]) setTimeout(cluster.fork, delay);
  process.stdin.resume().on('end', process.exit);
  console.log('ready');
} else {
  const began = performance.now();
  setInterval(() => {
    while (uploads.length < (performance.now() - began) / 5) receive();
  }, 10);
}
