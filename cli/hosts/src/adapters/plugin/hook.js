// Puts every tool call of this agent to approvald. `approvalctl setup` writes this file, and
// `approvalctl uninstall` removes it.
import { spawn } from "node:child_process";
import { createInterface } from "node:readline";

const HOOK = ["approvald-hook", "HOST"];

/**
 * @typedef {object} Answer The hook's last line.
 * @property {boolean} [go] The call may run.
 * @property {boolean} [byPerson] The person said so.
 * @property {string | null} [command] What to run in its place.
 * @property {string} [why] The reason for a refusal.
 * @property {boolean} [stop] The run should stop as well.
 * @property {string | null} [news] Budget evidence, for agent and person.
 * @property {string | null} [note] For the agent alone.
 * @property {string} [waiting] On an earlier line: a card waits.
 */

/**
 * Runs the hook once. A hook that fails gives an answer with no `go`.
 * @param {object} payload
 * @param {(text: string) => void} waiting
 * @param {AbortSignal} [signal] Ends the hook, which withdraws its card.
 * @returns {Promise<Answer>}
 */
export async function hook(payload, waiting, signal) {
  /** @type {Answer} */
  let answer = {};
  try {
    const child = spawn(HOOK[0], HOOK.slice(1), { stdio: ["pipe", "pipe", "ignore"], signal });
    await new Promise((resolve, reject) => {
      child.on("error", reject).on("close", resolve);
      child.stdin.on("error", reject).end(JSON.stringify(payload));
      createInterface(child.stdout).on("line", (line) => {
        try {
          answer = JSON.parse(line);
          if (answer.waiting) waiting(answer.waiting);
        } catch (error) {
          reject(error);
        }
      });
    });
    return child.exitCode === 0 ? answer : {};
  } catch {
    return {};
  }
}
