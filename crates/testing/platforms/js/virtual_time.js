// Replaces `performance.now`, `setTimeout` and `MessageChannel`. Whenever nothing else is left to run,
// the time jumps to the next timeout. As in node, one that is too long fires at once.
//
// The host can be changed. Only node's handles are objects. A hidden tab throttles as Chrome does after
// five minutes: timeouts fire on whole seconds, and from the fifth in a chain on whole minutes.
(() => {
  let now = 0;
  let host = "node";
  let timeouts = [];
  let messages = [];
  // How many timeouts, each set by the one before, led to the task that is running.
  let chainLength = 0;
  const counts = { set: 0, rings: 0, mostPending: 0, openChannels: 0 };

  function runNextTask() {
    timeouts.sort((a, b) => a.when - b.when);
    // A message goes before every timeout but those that were due when it was posted.
    if (messages.length > 0 && !(timeouts[0]?.when <= messages[0].posted)) {
      chainLength = 0;
      messages.shift().deliver();
    } else if (timeouts.length > 0) {
      const next = timeouts.shift();
      now = Math.max(now, next.when);
      chainLength = next.chainLength;
      counts.rings++;
      next.callback();
    } else {
      return;
    }
    runWhenIdle();
  }

  // Each task comes after every other immediate, so that the futures that the last one woke have run.
  let immediate;
  function runWhenIdle() {
    clearImmediate(immediate);
    immediate = setImmediate(runNextTask);
  }

  performance.now = () => now;

  globalThis.setTimeout = (callback, millis) => {
    const wait = millis >= 1 && millis < 2 ** 31 ? Math.trunc(millis) : 1;
    const grain = host !== "hidden tab" ? 1 : chainLength >= 4 ? 60_000 : 1_000;
    const when = Math.ceil((now + wait) / grain) * grain;
    counts.set++;
    const handle = host === "node" ? {} : counts.set;
    timeouts.push({ handle, callback, when, chainLength: chainLength + 1 });
    counts.mostPending = Math.max(counts.mostPending, timeouts.length);
    runWhenIdle();
    return handle;
  };

  globalThis.clearTimeout = (handle) => {
    timeouts = timeouts.filter((timeout) => timeout.handle !== handle);
  };

  globalThis.MessageChannel = class {
    constructor() {
      if (host === "edge") throw new ReferenceError("MessageChannel is not defined");
      counts.openChannels++;
      this.port1 = { close: () => counts.openChannels-- };
      this.port2 = {
        postMessage: (data) => {
          messages.push({ posted: now, deliver: () => this.port1.onmessage({ data }) });
          runWhenIdle();
        },
      };
    }
  };

  globalThis.document = {
    get hidden() {
      return host === "hidden tab";
    },
  };

  globalThis.virtualTime = {
    actAs: (name) => ([host, chainLength, counts.mostPending] = [name, 0, 0]),
    burn: (millis) => (now += millis),
    cancelTimeouts: () => (timeouts = []),
    timeoutsSet: () => counts.set,
    rings: () => counts.rings,
    mostPending: () => counts.mostPending,
    openChannels: () => counts.openChannels,
    millisUntilExit: () => Math.max(0, ...timeouts.map((timeout) => timeout.when - now)),
  };
})();
