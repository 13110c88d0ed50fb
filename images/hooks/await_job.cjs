// Node.js takes about 100 ms to start, so it is started ahead of its one job, as the waiting fork of Python is.
{
  const fs = require("fs");
  const { runMain } = require("module");
  const supervisor = 1000;
  // Loading these is much of a short script's time.
  process.stdout, process.stderr, console.log, require("net");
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
  process.execArgv.length = 0;
  process.argv.splice(1, Infinity, job.path, ...job.arguments);
  fs.closeSync(0);
  if (fs.openSync(job.stdin, "r") !== 0) throw new Error("the event could not be made stdin");
  setImmediate(runMain, job.path);
}
