// Calls a JavaScript hook that is written as a function, and prints its return value as the hook's answer.
"use strict";
const fs = require("fs");

const CALLED_NAMES = process.env.HOTBED_CALLED_NAMES.split(" ");
delete process.env.HOTBED_CALLED_NAMES;

const isFunction = (value) => typeof value === "function";

function exportedFunction(exported) {
  if (isFunction(exported)) return exported;
  const functions = Object.values(exported).filter(isFunction);
  const named = ["default", ...CALLED_NAMES].map((name) => exported[name]).find(isFunction);
  if (named || functions.length === 1) return (named ?? functions[0]).bind(exported);
  if (exported.default) return exportedFunction(exported.default);
  throw new TypeError("it is not clear which export to call; name it `handle`");
}

async function main() {
  // Open stdin separately, so that the hook can still read it from the start.
  const event = JSON.parse(fs.readFileSync("/dev/stdin", "utf8"));
  const file = process.argv[2];
  const loaded = file.endsWith(".mjs") ? await import(file) : require(file);
  const answer = await (globalThis.hotbedHandle ?? exportedFunction(loaded))(event);

  if (answer === undefined || answer === null || answer === true) return;
  if (answer === false || (typeof answer === "object" && !Array.isArray(answer))) {
    console.log(`\n${JSON.stringify(answer || { continue: false })}`);
  } else if (typeof answer === "number") {
    process.exitCode = answer;
  } else if (typeof answer === "string" && (answer.trimStart().startsWith("{") || event.event === "session_start")) {
    console.log(`\n${answer}`);
  } else {
    throw new TypeError(`the hook returned a ${typeof answer}; return an object, nothing, or false to deny`);
  }
}

// If only a promise that never settles is left, Node.js exits silently with status 0. Make that an error.
const unanswered = () => {
  throw new Error("the hook's promise never settled");
};
process.once("beforeExit", unanswered);
main().then(() => process.off("beforeExit", unanswered));
