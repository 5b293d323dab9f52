import { hook } from "./hook.js";

/**
 * @typedef {Awaited<ReturnType<typeof hook>>} HookAnswer
 * @typedef {{tool: string, sessionID: string, callID: string, args?: object}} ToolCall
 * @typedef {{output?: string, content?: object[], metadata?: {exit?: number}}} ToolResult
 * @typedef {{id: string, sessionID: string, parentID?: string, role?: string, time?: {completed?: number}}} Info
 * @typedef {{id: string, sessionID: string, info?: Info, tool?: {callID: string}}} Properties
 *
 * @typedef {object} Client The part of opencode's client that this plugin uses.
 * @property {{showToast(request: object): Promise<unknown>}} tui
 * @property {{abort(request: object): Promise<unknown>, get(request: object): Promise<{data?: Info}>}} session
 * @property {(request: object) => Promise<unknown>} postSessionIdPermissionsPermissionId
 */

/** @param {{client: Client, directory: string}} context */
export const Approvald = async ({ client, directory }) => {
  /** The top session above each session. @type {Map<string, string>} */
  const roots = new Map();
  /** Budget evidence that the agent has not yet read, by top session. @type {Map<string, string>} */
  const unread = new Map();
  /** Calls under way. @type {Map<string, {session: string, cancel: AbortController, answer?: HookAnswer}>} */
  const calls = new Map();
  /** Reports go out in order, and before any call that follows them. @type {Promise<unknown>} */
  let reported = Promise.resolve();

  /** @param {string} message */
  const toast = (message) => {
    const body = { title: "approvald", message, variant: "warning", duration: 15000 };
    client.tui.showToast({ body }).catch(() => {});
  };

  /** @type {(id: string) => Promise<string>} */
  const rootOf = async (id) => {
    const known = roots.get(id);
    if (known) return known;
    const parent = (await client.session.get({ path: { id } }).catch(() => {}))?.data?.parentID;
    const root = parent ? await rootOf(parent) : id;
    roots.set(id, root);
    return root;
  };

  /** @type {(event: string, id: string, fields: object, signal?: AbortSignal) => Promise<HookAnswer>} */
  const send = async (event, id, fields, signal) => {
    const session = await rootOf(id);
    const answer = await hook({ event, session, cwd: directory, ...fields }, toast, signal);
    if (answer.news) {
      toast(answer.news);
      unread.set(session, `${unread.get(session) ?? ""}\n\n${answer.news}`);
    }
    return answer;
  };

  /** @type {(event: string, id: string, fields?: object) => Promise<unknown>} */
  const report = (event, id, fields) =>
    (reported = reported.then(async () => {
      // A sub-agent's turns are not the person's, but its calls and usage count.
      if (fields || (await rootOf(id)) === id) await send(event, id, fields ?? {});
    }));

  return {
    /** @type {(call: ToolCall, output: {args: {command?: string}}) => Promise<void>} */
    "tool.execute.before": async ({ tool, sessionID, callID }, { args }) => {
      const cancel = new AbortController();
      calls.set(callID, { session: sessionID, cancel });
      await reported;
      const answer = await send("tool.execute.before", sessionID, { tool, args }, cancel.signal);
      if (answer.go !== true) {
        calls.delete(callID);
        if (answer.stop) {
          toast(answer.why ?? "");
          client.session.abort({ path: { id: await rootOf(sessionID) } }).catch(() => {});
        }
        throw new Error(answer.why ?? "The approvald hook failed, so this call was refused.");
      }
      calls.set(callID, { session: sessionID, cancel, answer });
      if (answer.command) args.command = answer.command;
    },

    /** @type {(call: ToolCall, result?: ToolResult) => Promise<void>} */
    "tool.execute.after": async ({ tool, sessionID, callID, args }, result) => {
      const note = calls.get(callID)?.answer?.note;
      calls.delete(callID);
      await report("tool.execute.after", sessionID, { tool, args, exit: result?.metadata?.exit });
      const session = await rootOf(sessionID);
      const text = (note ? `\n\n${note}` : "") + (unread.get(session) ?? "");
      if (!text || !result) return;
      unread.delete(session);
      if (result.content) result.content.push({ type: "text", text });
      else result.output += text;
    },

    /** @param {{sessionID: string}} message */
    "chat.message": async ({ sessionID }) => {
      await report("chat.message", sessionID);
    },

    /** @param {{event: {type: string, properties: Properties}}} news */
    event: async ({ event: { type, properties } }) => {
      const { id, sessionID, info, tool } = properties;
      if (type === "permission.asked" && tool && calls.get(tool.callID)?.answer?.byPerson) {
        // The person has allowed this very call on its card, and is not asked twice.
        const path = { id: sessionID, permissionID: id };
        await client.postSessionIdPermissionsPermissionId({ path, body: { response: "once" } });
      } else if (type === "message.updated" && info?.role === "assistant" && info.time?.completed) {
        await report(type, info.sessionID, { info });
      } else if ((type === "session.created" || type === "session.deleted") && info) {
        roots.set(info.id, info.parentID ? await rootOf(info.parentID) : info.id);
        await report(type, info.id);
      } else if (type === "session.idle") {
        for (const [callID, call] of calls) {
          if (call.session === sessionID && calls.delete(callID)) call.cancel.abort();
        }
        await report(type, sessionID);
      }
    },
  };
};
