// Start-up hook that a check's Node processes load through NODE_OPTIONS. It makes Jest, Vitest and Mocha run each
// test once and report its result.
const fs = require("fs");

// Derived from the path of this file, because Turborepo filters out environment variables.
const reportDirectory = require("path").dirname(__dirname);
const program = process.argv[1] || "";

// A runner that a test starts is part of that test, and is not recorded.
function markInsideTest() {
  process.env.MOUSE_INSIDE_JS_TEST = "1";
}

function dropArguments(pattern) {
  process.argv = process.argv.filter((argument) => !pattern.test(argument));
}

// Add `reporterOptions` and disable --bail: a pre-existing failure must not prevent the other tests from running.
function configureRunner(...reporterOptions) {
  const bailIndex = process.argv.findIndex((argument) => /^(--bail(=.*)?|-b)$/.test(argument));
  if (bailIndex >= 0) process.argv.splice(bailIndex, /^\d+$/.test(process.argv[bailIndex + 1]) ? 2 : 1);
  if (process.argv.some((argument) => /^--outputFile(=|$)/.test(argument))) reporterOptions = [];
  const separatorIndex = process.argv.indexOf("--");
  process.argv.splice(separatorIndex < 0 ? process.argv.length : separatorIndex, 0, "--bail=0", ...reporterOptions);
  markInsideTest();
}

// Jest may run tests in this process, each file in a new context. Restore the original arguments for them.
function hideArgumentsFromTests() {
  const vm = require("vm");
  const originalArguments = [...process.argv];
  const createContext = vm.createContext;
  vm.createContext = (...values) => {
    process.argv = [...originalArguments];
    return createContext(...values);
  };
}

function recordMochaResults() {
  const mocha = require("module").createRequire(fs.realpathSync(program))("mocha");
  const { Runner, Suite } = mocha.Runner ? mocha : mocha.default;
  const statuses = { pass: "passed", fail: "failed", pending: "skipped" };
  const reportPath = `${reportDirectory}/js-${process.pid}.jsonl`;
  const emit = Runner.prototype.emit;
  Runner.prototype.emit = function (event, test, error) {
    if (event === "start") {
      markInsideTest();
      fs.appendFileSync(reportPath, "");
    } else if (statuses[event]) {
      const titles = test.titlePath();
      const detail = error ? String(error.stack || error) : "";
      const isContainer = test.type === "hook";
      const record = { file: test.file || "", titles, status: statuses[event], detail, isContainer };
      fs.appendFileSync(reportPath, JSON.stringify(record) + "\n");
    }
    return emit.apply(this, arguments);
  };
  Suite.prototype.bail = function () {
    return arguments.length ? this : false;
  };
}

// A script such as `NODE_OPTIONS=--experimental-vm-modules jest` would otherwise drop this hook.
function preserveHookInScripts() {
  const { prototype } = require("child_process").ChildProcess;
  const spawn = prototype.spawn;
  prototype.spawn = function (options) {
    const script = options.args[1] === "-c" && options.args[2];
    if (script) options.args[2] = script.replace(/(^|\s)NODE_OPTIONS=/g, '$&"$MOUSE_PRELOAD"');
    return spawn.apply(this, arguments);
  };
}

const { MOUSE_INSIDE_JS_TEST, NODE_TEST_CONTEXT } = process.env;
if (!MOUSE_INSIDE_JS_TEST && !NODE_TEST_CONTEXT && require("worker_threads").isMainThread) {
  const reportPath = `${reportDirectory}/jest-${process.pid}.json`;
  if (/\/(jest(\.js)?|react-scripts\/scripts\/test(\.js)?)$/.test(program)) {
    hideArgumentsFromTests();
    dropArguments(/^--watch(All)?(=true)?$/);
    configureRunner("--json", `--outputFile=${reportPath}`, "--testLocationInResults");
  } else if (/\/vitest(\.m?js)?$/.test(program)) {
    dropArguments(/^(--watch(=true)?|-w|--ui)$/);
    if (["watch", "dev"].includes(process.argv[2])) process.argv[2] = "run";
    configureRunner("--reporter=default", "--reporter=json", `--outputFile.json=${reportPath}`);
  } else if (/\/(_?mocha(\.js)?|mocha\/lib\/cli\/cli(\.c?js)?)$/.test(program)) {
    dropArguments(/^(--watch|-w)$/);
    try {
      recordMochaResults();
    } catch {
      // The program is named mocha but is not Mocha. Its exit code is still used.
    }
  } else if (/\/(p?npm|yarn)(-cli)?(\.[cm]?js)?$/.test(program)) {
    preserveHookInScripts();
  }
}
