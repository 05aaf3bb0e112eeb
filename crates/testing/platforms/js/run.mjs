// node run.mjs node|page|worker DIRECTORY
//
// Prints what the `run` of DIRECTORY/main.js gives, which `wasm-bindgen --target web` has made. A page
// or a worker is loaded by headless Chromium, from a server on loopback.

import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { createServer } from "node:http";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { pathToFileURL } from "node:url";

const PATIENCE_MS = 90_000;

const [host, directory] = process.argv.slice(2);
const read = (name) => readFileSync(join(directory, name));

async function inNode() {
  const main = await import(pathToFileURL(join(directory, "main.js")));
  main.initSync({ module: read("main_bg.wasm") });
  return main.run();
}

const SCRIPT = `
  import init, { run } from "/main.js";
  const report = (path) => (body) => fetch(path, { method: "POST", body: String(body) });
  addEventListener("error", (event) => report("/failed")(event.message));
  init().then(run).then(report("/passed"), report("/failed"));`;

async function inChromium(page) {
  const files = {
    "/": ["text/html", page],
    "/script.js": ["text/javascript", SCRIPT],
    "/main.js": ["text/javascript", read("main.js")],
    "/main_bg.wasm": ["application/wasm", read("main_bg.wasm")],
  };
  const server = createServer(async (request, response) => {
    if (request.url === "/passed") server.emit("passed", await text(request));
    if (request.url === "/failed") server.emit("error", new Error(await text(request)));
    const [type, body] = files[request.url] ?? ["text/plain", ""];
    response.writeHead(200, { "content-type": type }).end(body);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");

  const profile = mkdtempSync(join(tmpdir(), "tickwheel-chromium-"));
  const flags = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    `--user-data-dir=${profile}`,
    ...(process.getuid() === 0 ? ["--no-sandbox"] : []),
  ];
  const url = `http://127.0.0.1:${server.address().port}/`;
  const chromium = spawn("chromium", [...flags, url], { stdio: ["ignore", "ignore", "pipe"] });
  // Its children outlive it and write to the profile. They share this pipe, which closes after the last.
  chromium.stderr.resume();
  const exited = once(chromium, "close");
  try {
    return (await once(server, "passed", { signal: AbortSignal.timeout(PATIENCE_MS) }))[0];
  } finally {
    chromium.kill();
    await exited;
    server.close().closeAllConnections();
    rmSync(profile, { recursive: true });
  }
}

const hosts = {
  node: inNode,
  page: () => inChromium(`<script type="module" src="/script.js"></script>`),
  worker: () => inChromium(`<script>worker = new Worker("/script.js", { type: "module" })</script>`),
};
console.log(await hosts[host]());
