exports.poll = async function poll() {
  const pages = [];
  for (;;) {
    await require('node:timers/promises').setTimeout(5, null, { ref: false });
    pages.push(JSON.stringify({ page: 'x'.repeat(1500) + pages.length }).toUpperCase());
  }
};
// This stands for the output of a compiler. Only a timer's promise leads to the function's array.
//# sourceMappingURL=compiled.js.map
