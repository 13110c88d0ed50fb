kind: Hook
name: cost-tracker
description: Adds each call's cost to costs.csv, and tells the agent once a month that the budget is spent.
event: PostToolUse
reads_output: false
language: javascript
variables: {MONTHLY_BUDGET: 100, PRICE_PER_1000_TOKENS: 0.01, PRICE_PER_SECOND: 0.0001}
code: |
  const fs = require("fs");
  const event = JSON.parse(fs.readFileSync(0, "utf8"));
  const { MONTHLY_BUDGET, PRICE_PER_1000_TOKENS, PRICE_PER_SECOND } = process.env;
  const amount = (value) => Math.max(Number(value) || 0, 0);
  const [tokens, seconds] = [amount(event.metadata?.tokens), amount(event.metadata?.duration_ms) / 1000];
  const cost = (tokens / 1000) * PRICE_PER_1000_TOKENS + seconds * PRICE_PER_SECOND;
  const now = new Date().toISOString();

  // Two files of 3 MB stay within the home, and the totals outlast them.
  if (fs.existsSync("costs.csv") && fs.statSync("costs.csv").size > 3e6) fs.renameSync("costs.csv", "costs.1.csv");
  if (!fs.existsSync("costs.csv")) fs.writeFileSync("costs.csv", "time,user,tool,tokens,seconds,cost\n");
  const cell = (text) => String(text ?? "").replace(/^[^\p{L}\p{N}]+|[",\r\n]/gu, "");
  fs.appendFileSync("costs.csv", `${[now, cell(event.user_id), cell(event.tool_name), tokens, seconds, cost.toFixed(6)]}\n`);

  const totals = fs.existsSync("totals.json") ? JSON.parse(fs.readFileSync("totals.json")) : {};
  const month = now.slice(0, 7);
  const before = totals[month] ?? 0;
  totals[month] = before + cost;
  fs.writeFileSync("totals.json", JSON.stringify(totals));

  if (before <= MONTHLY_BUDGET && totals[month] > MONTHLY_BUDGET) {
    const alert = `The budget of ${MONTHLY_BUDGET} for ${month} is spent: ${totals[month].toFixed(2)} so far.`;
    fs.appendFileSync("alerts.log", `${now} ${alert}\n`);
    console.log(JSON.stringify({ additionalContext: alert }));
  }
