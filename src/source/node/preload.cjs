// Loads heaptop's agent, which lies beside this file. The program runs the same if that fails.
let role;
try {
  const agent = { exports: {} };
  process.dlopen(agent, __filename.replace(/(-\w+)\.cjs$/, '.so'));
  role = agent.exports.start(require, true);
} catch {}

// The program, and those that it starts, get the environment that it was given.
if (role !== 'launcher') {
  const options = process.env.NODE_OPTIONS?.replace(`--require=${__filename}`, '').trim();
  if (options) process.env.NODE_OPTIONS = options;
  else delete process.env.NODE_OPTIONS;
  delete process.env.HEAPTOP_NODE;
}
delete require.cache[__filename];
