// Calls a JavaScript action's `handle` with the event on stdin.
"use strict";
const fs = require("fs");
const net = require("net");

const [host, port] = process.env.HOTBED_ACTION_ENDPOINT.split(":");
delete process.env.HOTBED_ACTION_ENDPOINT;

/** Thrown when a request is refused or its run does not succeed. In the second case, `run` holds that run. */
class ToolError extends Error {
  constructor({ error, run }) {
    super(`${error.message}\n${error.hint}`.trim());
    Object.assign(this, { name: "ToolError", code: error.code, run });
  }
}

async function ask(request) {
  const connection = net.connect(Number(port), host).setEncoding("utf8");
  connection.write(`${request}\n`);
  let text = "";
  for await (const chunk of connection) text += chunk;
  const answer = JSON.parse(text);
  if (answer.error) throw new ToolError(answer);
  return answer.result;
}

let lastNote = Promise.resolve();

const callTool = (name, input = {}) => ask(JSON.stringify({ type: "tool", name, input }));

const ctx = {
  ToolError,
  tools: new Proxy({}, { get: (_, name) => (name === "then" ? undefined : (input) => callTool(name, input)) }),
  audit(name, data = null) {
    const request = JSON.stringify({ type: "audit", name, data });
    return (lastNote = lastNote.then(() => ask(request)));
  },
};

async function main() {
  const file = process.argv[2];
  const loaded = file.endsWith(".mjs") ? await import(file) : require(file);
  const handle = globalThis.hotbedHandle ?? loaded.handle ?? loaded.default ?? loaded;
  await handle(JSON.parse(fs.readFileSync(0, "utf8")), ctx);
}

// Like any script, the action ends when its pending work is done. After an error, it still waits for its audit notes.
for (const trouble of ["uncaughtException", "unhandledRejection"]) {
  process.on(trouble, (error) => {
    console.error(error);
    lastNote.catch(() => {}).then(() => process.exit(1));
  });
}
main();
