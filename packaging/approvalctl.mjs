#!/usr/bin/env node
// The npm package's command. It runs the `approvalctl` of the package for this machine.
import { spawn } from "node:child_process";
import { createRequire } from "node:module";
import { constants } from "node:os";

const EXIT_NOT_FOUND = 127;
const name = `approvald-${process.platform}-${process.arch}`;

/** @returns {string} */
function findProgram() {
  try {
    return createRequire(import.meta.url).resolve(`${name}/bin/approvalctl`);
  } catch {
    console.error(
      `approvalctl: the package ${name} is not installed. ` +
        "Either there is none for this machine, or npm was told to omit optional dependencies.",
    );
    process.exit(EXIT_NOT_FOUND);
  }
}

const child = spawn(findProgram(), process.argv.slice(2), { stdio: "inherit" });
// The keyboard's signals reach the child by themselves.
for (const signal of ["SIGINT", "SIGQUIT"]) process.on(signal, () => {});
process.on("SIGTERM", () => child.kill("SIGTERM"));
process.on("SIGHUP", () => child.kill("SIGHUP"));
child.on("exit", (status, signal) =>
  process.exit(signal ? 128 + constants.signals[signal] : status),
);
