// Calls a JavaScript action's `handle` with the event on stdin.
"use strict";
const fs = require("fs");
const net = require("net");
const path = require("path");

const [host, port] = process.env.HOTBED_DESK.split(":");
delete process.env.HOTBED_DESK;

/** A refusal, or a run that did not succeed, which is then `run`. */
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

// What nothing awaits still happens before the action ends.
const begun = [];
let lastNote = Promise.resolve();

function callTool(name, input = {}) {
  const outcome = ask(JSON.stringify({ type: "tool", name, input }));
  begun.push(outcome.catch(() => {}));
  return outcome;
}

const ctx = {
  ToolError,
  tools: new Proxy({}, { get: (_, name) => (name === "then" ? undefined : (input) => callTool(name, input)) }),
  audit(name, data = null) {
    const request = JSON.stringify({ type: "audit", name, data });
    return (lastNote = lastNote.then(() => ask(request)));
  },
};

async function main() {
  const file = path.join(__dirname, process.argv[2]);
  const loaded = file.endsWith(".mjs") ? await import(file) : require(file);
  const handle = globalThis.hotbedHandle ?? loaded.handle ?? loaded.default ?? loaded;
  await handle(JSON.parse(fs.readFileSync(0, "utf8")), ctx);
}

function fail(error) {
  console.error(error);
  process.exitCode = 1;
}

main()
  .catch(fail)
  .then(() => Promise.all(begun))
  .then(() => lastNote)
  .catch(fail)
  .then(() => process.exit());
