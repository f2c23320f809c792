exports.poll = () => setInterval(function poll() {
  pages.push(JSON.stringify({ page: 'x'.repeat(1500) + pages.length }).toUpperCase());
}, 5).unref();
const pages = [];
// This stands for the output of a compiler.
//# sourceMappingURL=compiled.js.map
