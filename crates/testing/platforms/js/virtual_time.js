// Replaces `performance.now` and `setTimeout`. Whenever nothing else is left to run, the time jumps to
// the pending timeout. As in node, one that is too long fires at once.
(() => {
  let now = 0;
  let pending = [];
  const counts = { set: 0, rings: 0, mostPending: 0 };

  function ringNext() {
    if (pending.length === 0) return;
    const next = pending.sort((a, b) => a.when - b.when).shift();
    now = Math.max(now, next.when);
    counts.rings++;
    next.callback();
    ringWhenIdle();
  }

  // Each ring comes after every other immediate, so that the tasks that the last one woke have run.
  let immediate;
  function ringWhenIdle() {
    clearImmediate(immediate);
    immediate = setImmediate(ringNext);
  }

  performance.now = () => now;

  globalThis.setTimeout = (callback, millis) => {
    const timeout = { callback, when: now + (millis >= 1 && millis < 2 ** 31 ? Math.trunc(millis) : 1) };
    counts.set++;
    counts.mostPending = Math.max(counts.mostPending, pending.push(timeout));
    ringWhenIdle();
    return timeout;
  };

  globalThis.clearTimeout = (timeout) => {
    pending = pending.filter((other) => other !== timeout);
  };

  globalThis.virtualTime = {
    burn: (millis) => (now += millis),
    timeoutsSet: () => counts.set,
    rings: () => counts.rings,
    mostPending: () => counts.mostPending,
    millisUntilExit: () => Math.max(0, ...pending.map((timeout) => timeout.when - now)),
  };
})();
