// What the agent needs JavaScript for. It runs once in each thread, and gives the function that does
// its tasks. Nothing may be thrown out of here, and nothing may keep the event loop alive.
(require, library, tell, beforeExit) => {
  // biome-ignore lint/suspicious/noRedundantUseStrict: This runs as a script, and not as a module.
  'use strict';
  const quietly = (work) => (...given) => {
    try {
      work(...given);
    } catch {}
  };
  const connect = () => {
    const session = new (require('node:inspector').Session)();
    session.connect();
    return session;
  };
  const later = (work, milliseconds) => require('node:timers').setTimeout(quietly(work), milliseconds).unref();
  const { isMainThread, threadId } = require('node:worker_threads');

  // A scan is believed once it has found these. They are of a derived class, which is the hard case.
  class HeaptopBase {}
  class HeaptopWitness extends HeaptopBase {}
  let witnesses = Array.from({ length: 100 }, () => new HeaptopWitness());

  // A worker is left alone for this long: it may still be loading Node's own modules, or be short-lived.
  const YOUTH = 1000;
  const young = new Set();
  let search = null;
  const searchLater = () => (search ??= later(findWorkers, YOUTH));
  const onWorker = quietly(({ worker: { threadId } }) => {
    young.add(String(threadId));
    later(() => young.delete(String(threadId)), YOUTH);
    searchLater();
  });
  // A worker cannot exit while a session is attached to it, so each is let go as soon as it answers.
  const findWorkers = () => {
    search = null;
    if (young.size > 0) searchLater();
    const session = connect();
    const expression = `(module => {
      process.dlopen(module, ${JSON.stringify(library)});
      module.exports.start(require, false);
    })({ exports: {} })`;
    const params = { expression, includeCommandLineAPI: true, silent: true };
    const message = JSON.stringify({ id: 1, method: 'Runtime.evaluate', params });
    const post = (method, given) => process.nextTick(quietly(() => session.post(method, given, () => {})));
    let isListing = true;
    session.on('NodeWorker.attachedToWorker', ({ params: { sessionId, workerInfo } }) => {
      const isReady = isListing && !young.has(/\d+/.exec(workerInfo.title)?.[0]);
      post(isReady ? 'NodeWorker.sendMessageToWorker' : 'NodeWorker.detach', { sessionId, message });
    });
    session.on('NodeWorker.receivedMessageFromWorker', ({ params: { sessionId } }) =>
      post('NodeWorker.detach', { sessionId }));
    session.post('NodeWorker.enable', { waitForDebuggerOnStart: false }, () => {});
    isListing = false;
    later(() => session.disconnect(), 250);
  };
  const workers = require('node:diagnostics_channel').channel('worker_threads');

  let tracing = null;
  const startStats = () => {
    const traceConfig = { includedCategories: ['disabled-by-default-v8.gc_stats'] };
    tracing ??= connect();
    tracing.post('NodeTracing.start', { traceConfig }, () => {});
  };
  // One line a type: its isolate, its name, and the numbers of its living and then its dead.
  const tableOf = ({ live, dead }) => {
    const [living, died] = [JSON.parse(live), JSON.parse(dead)];
    const numbers = (it) => [it.count, it.overall, it.over_allocated, ...it.histogram].join(' ');
    const names = Object.keys(living.type_data).filter((name) => name !== 'END');
    const line = (name) => `${name} ${numbers(living.type_data[name])} ${numbers(died.type_data[name])}`;
    return [living.isolate, ...names.map(line)].join('\n');
  };
  const stopStats = () => {
    const session = tracing;
    tracing = null;
    session?.on('NodeTracing.dataCollected', quietly(({ params: { value } }) => {
      for (const event of value) {
        if (event.name === 'V8.GC_Objects_Stats') tell(tableOf(event.args));
      }
    }));
    // Its last events come after the answer.
    session?.post('NodeTracing.stop', () => later(() => session.disconnect(), 1000));
  };

  const tasks = {
    Begin() {
      workers.subscribe(onWorker);
      searchLater();
    },
    StartStats: startStats,
    StopStats: stopStats,
    HookExit() {
      process.off('exit', beforeExit).on('exit', beforeExit);
    },
    Leave() {
      witnesses = null;
      process.off('exit', beforeExit);
      workers.unsubscribe(onWorker);
      require('node:timers').clearTimeout(search);
      stopStats();
    },
  };
  const name = isMainThread ? 'main' : `worker-${threadId}`;
  return [name, quietly((task) => witnesses && tasks[task]())];
}
