// Starts a hook's or an action's script. Node.js takes about 100 ms to start, so it can be launched early, with no
// arguments. It then waits for a single job, as a forked Python process does.
{
  const fs = require("fs");
  const path = require("path");
  const { compileFunction } = require("vm");
  const { createRequire, runMain } = require("module");

  // Otherwise process.exit() cuts a long answer off.
  for (const stream of [process.stdout, process.stderr]) stream._handle?.setBlocking(true);

  const awaitJob = (supervisor) => {
    fs.writeSync(supervisor, "\n");
    const chunks = [];
    do {
      const chunk = Buffer.alloc(1 << 16);
      chunks.push(chunk.subarray(0, fs.readSync(supervisor, chunk) || process.exit(1)));
    } while (chunks.at(-1).at(-1) !== 10);
    fs.closeSync(supervisor);
    const job = JSON.parse(Buffer.concat(chunks));
    Object.assign(process.env, job.variables);
    process.chdir(job.variables.PWD);
    fs.closeSync(0);
    if (fs.openSync(job.stdin, "r") !== 0) throw new Error("the event could not be made stdin");
    return [job.path, ...job.arguments];
  };
  const descriptor = Number(process.env.HOTBED_JOB_DESCRIPTOR);
  delete process.env.HOTBED_JOB_DESCRIPTOR;
  const given = process.argv.length > 1 ? process.argv.slice(1) : awaitJob(descriptor);

  // Each script exists as .cjs and .mjs. If it does not compile as CommonJS, it runs as an ES module with `require`.
  const choose = (name) => {
    const file = path.resolve(path.dirname(given[0]), name);
    try {
      compileFunction(fs.readFileSync(file, "utf8").replace(/^#!/, "//"));
      return file;
    } catch {
      globalThis.require = createRequire(file);
      return file.replace(/cjs$/, "mjs");
    }
  };
  process.execArgv.length = 0;
  process.argv.splice(1, Infinity, ...given.map((word) => (word.endsWith(".cjs") ? choose(word) : word)));
  setImmediate(runMain, process.argv[1]);
}
