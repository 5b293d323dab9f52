// The cards that wait on the computer, kept up to date while the page is in view.
//
// The relay may lose any message, so both sides state how things stand. The page says which requests
// it holds; the computer replies with the list of all that wait, and sends those that are missing.

import { fromB64u, fromUtf8 } from "./bytes.js";
import { post, read } from "./mailbox.js";
import { signAllow } from "./passkey.js";
import { open, seal } from "./protocol.js";
import * as push from "./push.js";

const POLL_SECS = 25;
/** The least time between reads that bring nothing. */
const READ_PAUSE_MS = 500;
/** How often the page reports when all is well. The computer takes a minute's silence for sleep. */
const HEARTBEAT_MS = 20_000;
/** How often it reports while it lacks a reply or a request. */
const RETRY_MS = 1500;
/** A computer that has not replied for this long is said to be away. */
const SILENCE_MS = 5000;
/** A relay that is back within this time, as after a restart, is not said to be offline. */
const OUTAGE_MS = 1500;
/** An answer is posted again if its request still waits this long after. */
const REPEAT_ANSWER_MS = 3000;

export class Connection {
  /** By request id. @type {Map<string, Card>} */
  cards = new Map();
  /** The computer's latest word. @type {Status | undefined} */
  status;
  /** The card that this phone answered last. @type {Card | undefined} */
  lastAnswered;
  /** The push address that the computer is told, or "". */
  endpoint = "";

  #keys;
  #onChange;
  /** @type {AbortController | undefined} */
  #running;
  /** Since when reads have failed. @type {number | undefined} */
  #failingSince;
  /** The computer has replied since the page woke, so `cards` is current. */
  #isCurrent = false;
  /** How far the computer's clock is ahead of this one. */
  #clockOffset = 0;
  /** Reports are numbered by their time. This is the first since the page woke. */
  #firstReport = Infinity;
  #lastReport = 0;
  /** This and the other moments are on the clock of `performance.now()`. */
  #reportedAt = 0;
  /** @type {number | undefined} */
  #unansweredSince;
  #lacksRequests = false;
  /** Ends the passkey's prompt if its card leaves. @type {{card: Card, prompt: AbortController} | undefined} */
  #signing;

  /** @param {Pairing} pairing @param {Keys} keys @param {() => void} onChange */
  constructor(pairing, keys, onChange) {
    this.pairing = pairing;
    this.#keys = keys;
    this.#onChange = onChange;
  }

  /** @returns {"online" | "connecting" | "offline" | "silent"} */
  get state() {
    if (this.#failingSince !== undefined) {
      return performance.now() - this.#failingSince > OUTAGE_MS ? "offline" : "connecting";
    }
    if (performance.now() - (this.#unansweredSince ?? Infinity) > SILENCE_MS) return "silent";
    return this.#isCurrent ? "online" : "connecting";
  }

  /** The time on the computer's clock. */
  now() {
    return Date.now() + this.#clockOffset;
  }

  /** Starts to follow the queue, from its present state. */
  start() {
    this.stop();
    const { signal } = (this.#running = new AbortController());
    const timer = setInterval(() => this.#reportIfDue(), RETRY_MS / 3);
    signal.addEventListener("abort", () => clearInterval(timer));
    this.#failingSince = undefined;
    this.#follow(signal);
    this.#onChange();
  }

  /** Goes to sleep. From then on the computer sends a push for each new card. */
  stop() {
    this.#running?.abort();
    this.#isCurrent = false;
    this.#firstReport = Infinity;
    this.#unansweredSince = undefined;
  }

  /**
   * Answers `card`. An allow, which names the `reach` of an offer, asks for the passkey.
   * @param {Card} card @param {string | undefined} reach @param {string} note
   */
  async answer(card, reach, note) {
    /** @type {Answer} */
    const answer = {
      t: "answer",
      id: card.id,
      request: card.hash,
      decision: "deny",
      via: "dialog",
      answeredAt: Date.now(),
      approvald: { note: note.toWellFormed() },
    };
    if (reach) {
      answer.decision = reach === "timed" ? "session" : "once";
      answer.via = "biometry";
      answer.approvald.reach = reach;
      const { prompt } = (this.#signing = { card, prompt: new AbortController() });
      answer.approvald.passkey = await signAllow(
        this.pairing.passkeyId,
        card,
        reach,
        prompt.signal,
      );
    }
    card.problem = undefined;
    card.sent = { answer, postedAt: performance.now() };
    this.lastAnswered = card;
    this.#onChange();
    // If this fails, the answer is posted again once the computer lists its request.
    await this.#send(answer).catch(() => {});
  }

  /** Looks at the push subscription, and tells the computer if it has changed. */
  async refreshEndpoint() {
    const endpoint = await push.endpoint(this.status?.pushKey ?? "").catch(() => "");
    if (endpoint !== this.endpoint || !endpoint) {
      this.endpoint = endpoint;
      this.#report();
      this.#onChange();
    }
  }

  /** Asks the computer to remove this phone. */
  unpair() {
    return this.#send({ t: "approvald/unpair" });
  }

  /** @template {{t: string}} T @param {T} message */
  async #send(message) {
    const { relay, toRequester, computer } = this.pairing;
    await post(relay, toRequester, await seal(message, this.#keys, computer.x));
  }

  /** @param {AbortSignal} stop */
  async #follow(stop) {
    const { relay, toApprover, computer } = this.pairing;
    /** Unset until a read has worked, and again once the relay may have restarted. */
    let cursor;
    while (!stop.aborted) {
      const pause = new Promise((resolve) => setTimeout(resolve, READ_PAUSE_MS));
      try {
        const seconds = cursor === undefined ? 0 : POLL_SECS;
        const { messages, next } = await read(relay, toApprover, cursor ?? 0, seconds, stop);
        const opened = await Promise.all(
          messages.map((text) => open(text, this.#keys, computer.spk)),
        );
        if (stop.aborted) return;
        this.#failingSince = undefined;
        // What the first read finds is old. The computer sends what still waits when it is told.
        if (cursor === undefined) this.#greet();
        else this.#receive(opened.filter((message) => message !== undefined));
        const isIdle = cursor !== undefined && messages.length === 0;
        cursor = next < (cursor ?? 0) ? undefined : next;
        this.#onChange();
        if (isIdle) await pause;
      } catch {
        if (stop.aborted) return;
        cursor = undefined;
        this.#failingSince ??= performance.now();
        this.#isCurrent = false;
        this.#onChange();
        await pause;
      }
    }
  }

  #greet() {
    this.#isCurrent = false;
    this.#unansweredSince = undefined;
    this.#report(true);
    this.#firstReport = this.#lastReport;
  }

  /** @param {{message: RequestMessage | WaitingMessage, hash: string}[]} opened */
  #receive(opened) {
    let hasNews = false;
    for (const { message, hash } of opened) {
      if (message.t === "approvald/waiting" && message.phone) {
        this.#compare(new Set(message.ids), message.phone);
      } else if (message.t === "request" && message.approvald?.screen) {
        const screen = JSON.parse(fromUtf8(fromB64u(message.approvald.screen)));
        const known = this.cards.get(message.id);
        if (known) known.hash = hash;
        else this.cards.set(message.id, { id: message.id, hash, screen });
        hasNews = true;
      }
    }
    if (hasNews) this.#report();
  }

  /** @param {Set<string>} waiting @param {Status} status */
  #compare(waiting, status) {
    // A list from before the page woke may be of any age.
    if (status.heard < this.#firstReport) return;
    const mayHaveNewKey = !this.#isCurrent || status.pushKey !== this.status?.pushKey;
    this.status = status;
    this.#isCurrent = true;
    this.#clockOffset = status.at - Date.now();
    if (status.heard >= this.#lastReport) this.#unansweredSince = undefined;
    this.#lacksRequests = [...waiting].some((id) => !this.cards.has(id));
    for (const card of this.cards.values()) {
      if (waiting.has(card.id)) {
        this.#followUp(card, status);
      } else {
        card.ended = status.ended[card.id] ?? "No longer waiting";
        this.cards.delete(card.id);
        if (this.#signing?.card === card) this.#signing.prompt.abort();
      }
    }
    if (mayHaveNewKey) this.refreshEndpoint();
  }

  /** Sees to an answer whose card still waits. @param {Card} card @param {Status} status */
  #followUp(card, status) {
    const { sent } = card;
    if (!sent) return;
    const rejection = status.rejected[card.id];
    if (rejection?.answeredAt === sent.answer.answeredAt) {
      card.sent = undefined;
      card.problem = `Not accepted: ${rejection.why}.`;
    } else if (performance.now() - sent.postedAt > REPEAT_ANSWER_MS) {
      sent.postedAt = performance.now();
      this.#send(sent.answer).catch(() => {});
    }
  }

  #reportIfDue() {
    if (this.#firstReport === Infinity || this.#failingSince !== undefined) return;
    const awaitsOutcome = [...this.cards.values()].some((card) => card.sent);
    const isBehind = this.#unansweredSince !== undefined || this.#lacksRequests || awaitsOutcome;
    if (performance.now() - this.#reportedAt >= (isBehind ? RETRY_MS : HEARTBEAT_MS))
      this.#report();
  }

  /** Says which requests the page holds. @param {boolean} [woke] It has missed what was sent before. */
  #report(woke = false) {
    const at = Math.max(Date.now(), this.#lastReport + 1);
    this.#lastReport = at;
    this.#reportedAt = performance.now();
    this.#unansweredSince ??= this.#reportedAt;
    const requests = Object.fromEntries([...this.cards.keys()].map((id) => [id, "shown"]));
    // Until the computer has named its key, the page cannot tell whether it has a subscription.
    const phone = { woke, push: this.status ? this.endpoint : undefined };
    // A report that is lost gets no reply, and so is repeated.
    this.#send({ t: "approvald/holding", at, requests, phone }).catch(() => {});
  }
}
