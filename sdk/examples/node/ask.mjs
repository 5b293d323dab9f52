// Asks approvald about a shell command, and exits 0 if it may run.
//
//     npm install
//     node ask.mjs ~/.local/state/approvald/ask/sock 'rm -rf build'
import { fileURLToPath } from "node:url";
import { credentials, makeClientConstructor } from "@grpc/grpc-js";
import { loadSync } from "@grpc/proto-loader";

/**
 * @typedef {{outcome: string, message: string}} Decision
 * @typedef {{queued?: {code: string}, decision?: Decision}} Progress
 */

const includeDirs = [fileURLToPath(new URL("../../../proto", import.meta.url))];
const api = loadSync("approvald/v1/asking.proto", { includeDirs, enums: String, defaults: true });
const service = /** @type {import("@grpc/grpc-js").ServiceDefinition} */ (api["approvald.v1.Asking"]);
const Asking = makeClientConstructor(service, "Asking");

/**
 * @param {string} socket
 * @param {string} command
 * @returns {Promise<Decision>}
 */
async function ask(socket, command) {
  const client = new Asking(`unix:${socket}`, credentials.createInsecure());
  try {
    /** @type {AsyncIterable<Progress>} */
    const steps = client.Ask({ cwd: process.cwd(), action: { shell: { command } } });
    for await (const { queued, decision } of steps) {
      if (decision) return decision;
      console.log(`Card ${queued?.code} waits.`);
    }
    throw new Error("approvald gave no decision");
  } finally {
    client.close();
  }
}

const decision = await ask(process.argv[2], process.argv[3]);
console.log(decision.message);
process.exitCode = decision.outcome === "OUTCOME_ALLOWED" ? 0 : 1;
