// Each variable is filled by one line, which names it in a comment. All are hot, and some are inlined.
const objects = [];
const arrays = [];
const texts = [];
const closures = [];
const parsed = [];
const instances = [];
const inlined = [];
let scrap = 0;

class Order {
  constructor(id) {
    this.id = id;
    this.notes = new Array(12).fill(id);
  }
}

function record(id) {
  scrap = Math.sqrt(id);
  return { id, a: id, b: id, c: id, d: id, e: id, f: id, g: id }; // inlined
}

function serve(id, at) {
  objects[at] = { id, a: id, b: id, c: id, d: id, e: id, f: id, g: id, h: id }; // objects
  if (id < 0) throw new Error('never');
  texts[at] = `order ${id}`.repeat(12).toUpperCase(); // texts
  arrays[at] = [id, id, id, id, id, id, id, id, id, id, id, id]; // arrays
  parsed[at] = JSON.parse('{"a": 1, "b": 2, "c": 3, "d": 4, "e": 5, "f": [6, 7, 8]}'); // parsed
  instances[at] = new Order(id); // instances
  scrap = Date.now();
  closures[at] = () => scrap; // closures
  scrap = Date.now();
  inlined[at] = record(id);
}

const COUNT = 60_000;
let id = 0;
const turn = () => {
  for (const end = id + 100; id < end; id++) serve(id, id % COUNT);
};
while (id < COUNT) turn();
setInterval(turn, 10);
process.stdin.resume().on('end', process.exit);
console.log('ready');
// This keeps the variables in the context of the module.
exports.all = () => [objects, arrays, texts, closures, parsed, instances, inlined];
