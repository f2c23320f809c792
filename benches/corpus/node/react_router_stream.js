// Pipes an endless web stream of audio chunks to a Node stream with React Router.
const { Writable } = require("node:stream");
const { setTimeout: sleep } = require("node:timers/promises");
const { writeReadableStreamToWritable } = require("@react-router/node");

let chunks = 0;

async function nextChunk(controller) {
  await sleep(8);
  chunks += 1;
  controller.enqueue(Buffer.alloc(4096, chunks));
  if (chunks === 180) console.log("ready");
}

const listener = new Writable({ write: (_chunk, _encoding, done) => done() });
writeReadableStreamToWritable(new ReadableStream({ pull: nextChunk }), listener);
