// A reporter for Node's built-in test runner. It writes one JSON line per test to a file, and nothing to stdout.
import fs from "node:fs";
import { fileURLToPath } from "node:url";
import { inspect } from "node:util";

export default async function* recordEvents(events) {
  const reportPath = fileURLToPath(new URL(`../js-${process.pid}.jsonl`, import.meta.url));
  const titles = [];
  fs.appendFileSync(reportPath, "");
  for await (const { type, data } of events) {
    if (type === "test:start") titles.splice(data.nesting, Infinity, data.name);
    if (type !== "test:pass" && type !== "test:fail") continue;

    const file = data.file?.startsWith("file:") ? fileURLToPath(data.file) : (data.file ?? "");
    const error = data.details?.error;
    const isSkipped = (data.skip ?? false) !== false || (data.todo ?? false) !== false;
    const isFailed = type === "test:fail" && error?.failureType !== "subtestsFailed";
    const status = isSkipped ? "skipped" : isFailed ? "failed" : "passed";
    // Node reports a suite, and a file that has no tests or that crashed, as if it were a test.
    const isFile = data.nesting === 0 && /\.[cm]?[jt]sx?$/.test(data.name) && (file || data.name).endsWith(data.name);
    const isContainer = isFile || data.details?.type === "suite";
    if (isContainer && status !== "failed") continue;

    const detail = status === "failed" && !isFile ? inspect(error?.cause ?? error) : "";
    const titlePath = isFile ? [] : [...titles.slice(0, data.nesting), data.name];
    const recordFile = file || (isFile ? data.name : "");
    const record = { file: recordFile, titles: titlePath, status, detail, isContainer, line: data.line };
    fs.appendFileSync(reportPath, JSON.stringify(record) + "\n");
  }
}
