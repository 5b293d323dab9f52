import { hook } from "./hook.js";
import { fileURLToPath } from "node:url";

/**
 * @typedef {{toolName: string, toolCallId: string, input: {command?: string, path?: unknown}}} ToolCall
 * @typedef {ToolCall & {content: object[], structuredContent?: {exit_code?: number}}} ToolResult
 * @typedef {{role: string, model?: string, timestamp?: number, usage?: object}} Message
 * @typedef {ToolResult & {message: Message, reason: string}} PiEvent Each event has some of these.
 *
 * @typedef {object} Context The part of pi's context that this extension uses.
 * @property {string} cwd
 * @property {AbortSignal} [signal]
 * @property {{getSessionId(): string}} sessionManager
 * @property {{notify(text: string, level: string): void}} ui
 * @property {() => void} abort
 */

/**
 * The other paths that pi may take `path` for. It reads file URLs, some versions drop a leading `@`,
 * and where a file is missing it tries the spaces, accents and apostrophes of macOS.
 * @param {unknown} path
 * @returns {string[]}
 */
function spellings(path) {
  if (typeof path !== "string") return [];
  /** @type {((path: string) => string)[]} */
  const changes = [
    (it) => it.replace(/^@/, ""),
    (it) => (it.startsWith("file://") ? fileURLToPath(it) : it),
    (it) => it.replace(/[^\S\p{ASCII}]/gu, " "),
    (it) => it.replace(/ (?=[AP]M\.)/gi, "\u202f"),
    (it) => it.normalize("NFD"),
    (it) => it.replaceAll("'", "\u2019"),
  ];
  const all = new Set([path]);
  for (const change of changes) for (const known of [...all]) all.add(change(known));
  return [...all].slice(1);
}

/** @param {ToolCall} call */
const describe = ({ toolName, input }) => ({
  tool: toolName,
  args: input,
  spellings: spellings(input.path),
});

/** @param {{on(name: string, handler: (event: PiEvent, context: Context) => unknown): void}} pi */
export default function approvald(pi) {
  /** Budget evidence that the agent has not yet read. */
  let unread = "";
  /** What the agent is to know of each call under way. @type {Map<string, string>} */
  const notes = new Map();

  /** @type {(event: string, context: Context, fields?: object, signal?: AbortSignal) => ReturnType<typeof hook>} */
  const send = async (event, context, fields, signal) => {
    const show = (/** @type {string} */ text) => context.ui.notify(text, "warning");
    const session = context.sessionManager.getSessionId();
    const answer = await hook({ event, session, cwd: context.cwd, ...fields }, show, signal);
    if (answer.news) {
      show(answer.news);
      unread += `\n\n${answer.news}`;
    }
    return answer;
  };

  pi.on("tool_call", async (call, context) => {
    const { toolCallId, input } = call;
    const answer = await send("tool_call", context, describe(call), context.signal);
    if (answer.go !== true) {
      const reason = answer.why ?? "The approvald hook failed, so this call was refused.";
      if (answer.stop) {
        context.ui.notify(reason, "warning");
        context.abort();
      }
      return { block: true, reason };
    }
    if (answer.note) notes.set(toolCallId, `\n\n${answer.note}`);
    if (answer.command) input.command = answer.command;
  });

  pi.on("tool_result", async (result, context) => {
    const { toolCallId, content, structuredContent } = result;
    const exit = structuredContent?.exit_code;
    await send("tool_result", context, { ...describe(result), exit });
    const text = (notes.get(toolCallId) ?? "") + unread;
    notes.delete(toolCallId);
    unread = "";
    if (text) return { content: [...content, { type: "text", text }], structuredContent };
  });

  pi.on("message_end", async ({ message: { role, model, timestamp, usage } }, context) => {
    if (role === "assistant") await send("message_end", context, { model, timestamp, usage });
  });

  for (const event of ["session_start", "before_agent_start", "agent_settled"]) {
    pi.on(event, async (_, context) => void (await send(event, context)));
  }

  pi.on("session_shutdown", async ({ reason }, context) => {
    if (reason !== "reload") await send("session_shutdown", context);
  });
}
