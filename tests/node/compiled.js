exports.poll = async function poll() {
  for (const pages = []; ; await require('node:timers/promises').setTimeout(5, 0, { ref: false })) {
    pages.push(JSON.stringify({ page: 'x'.repeat(1500) + pages.length }).toUpperCase());
  }
};
// This stands for the output of a compiler.
//# sourceMappingURL=compiled.js.map
