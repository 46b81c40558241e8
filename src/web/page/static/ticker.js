// Browsers slow a hidden tab's timers down to one a minute, but not those of a worker.

setInterval(() => postMessage(null), 200);
