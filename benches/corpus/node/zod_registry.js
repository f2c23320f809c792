// Parses the arguments of searches with a described Zod schema that is built for each call.
const { z } = require("zod");

function parseSearch(input) {
  const schema = z.object({
    query: z.string().describe("The words to look for."),
    limit: z.number(),
  });
  return schema.parse(input);
}

let n = 0;
setInterval(() => {
  n += 1;
  parseSearch({ query: `article ${n}`, limit: 10 });
  if (n === 150) console.log("ready");
}, 10);
