// A worker that drives the page's polling. Browsers slow a hidden tab's timers to one a minute, but not a worker's.

setInterval(() => postMessage(null), 200);
