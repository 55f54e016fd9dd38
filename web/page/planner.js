"use strict";

// Puts questions to the C++ planner. Each gets a worker of its own, so the page never waits for a
// search, and a search can be ended at any moment.

async function loadEngine() {
  const source = new Blob([`${startEngine}\n(${serveQuestion})()`], {type: "text/javascript"});
  const stream = new Blob([fromBase64(ENGINE_GZIP_BASE64)]).stream();
  const unpacked = new Response(stream.pipeThrough(new DecompressionStream("gzip")));
  const code = await WebAssembly.compile(await unpacked.arrayBuffer());
  return {code, url: URL.createObjectURL(source)};
}

function crashed(cause) {
  const fix = "use the meshwright command for this job, and please report it";
  return {error: {message: `the planner stopped: ${cause}`, fix}};
}

let loadedEngine;

// `files` maps names to bytes. Once `signal` is aborted, the reply is null.
async function ask(question, files = new Map(), signal = undefined) {
  const {code, url} = await (loadedEngine ??= loadEngine());
  if (signal?.aborted) return null;
  const worker = new Worker(url);
  const reply = await new Promise((resolve) => {
    worker.onmessage = ({data}) => resolve(data.crash ? crashed(data.crash) : data);
    worker.onerror = (event) => resolve(crashed(event.message));
    signal?.addEventListener("abort", () => resolve(null));
    const names = [...files.keys()];
    const contents = [...files.values()];
    worker.postMessage({code, question: {...question, files: names}, contents});
  });
  worker.terminate();
  return reply;
}
