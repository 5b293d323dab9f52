// The cards that wait, oldest first, and those that were missed.

/** @import { Connection } from "../connection.js" */
import { asCommand, button, element, inOrder, notice, setText, timing, toned } from "./dom.js";
import { notificationsPrompt } from "./settings.js";
import { guarded, restartGuard } from "./tap-guard.js";

const WHEN_EMPTY = {
  online: ["Nothing is waiting", "When an agent needs your answer, its card appears here."],
  connecting: ["Connecting…", ""],
  offline: [
    "No connection",
    "Check that the computer is on, that approvald runs there, and that any VPN is connected. This page keeps trying.",
  ],
  silent: [
    "No reply",
    "“approvalctl devices” on the computer shows whether this phone is still paired.",
  ],
};

/** @param {Card} card @param {(card: Card) => void} open */
function row(card, open) {
  const { risk, code, preview, origin } = card.screen;
  const time = element("span", "");
  const made = button(
    "row",
    guarded(() => open(card)),
    element("span", "heading", toned(risk), element("span", "", code), time),
    element("span", "preview", ...asCommand(preview)),
    element("small", "", ...inOrder(origin)),
  );
  return { element: made, time };
}

/** @param {Connection} connection @param {(card: Card) => void} open @returns {View} */
export function queueView(connection, open) {
  /** @type {Map<Card, ReturnType<typeof row>>} */
  const rows = new Map();
  const title = element("h1", "");
  const hint = element("p", "faint");
  const waitingList = element("div", "rows");
  const missedTitle = element("h2", "", "Missed");
  const missedList = element("div", "rows missed");
  const outcome = notice("progress");
  const prompt = notificationsPrompt(connection);

  /** Puts the rows of `cards` in `list`. @param {HTMLElement} list @param {Card[]} cards */
  function fill(list, cards) {
    cards.forEach((card, at) => {
      const made = rows.get(card) ?? row(card, open);
      rows.set(card, made);
      setText(made.time, card.sent ? "sending…" : timing(card.screen, connection.now()));
      if (list.children[at] !== made.element)
        list.insertBefore(made.element, list.children[at] ?? null);
    });
  }

  function update() {
    const places = [...rows.values()].map(({ element }) => ({ element, top: element.offsetTop }));
    for (const [card, { element }] of rows) {
      if (!card.ended) continue;
      element.remove();
      rows.delete(card);
    }
    const cards = [...connection.cards.values()].sort(
      (a, b) => a.screen.createdAt - b.screen.createdAt,
    );
    const waiting = cards.filter((card) => !card.screen.missed);
    const missed = cards.filter((card) => card.screen.missed).reverse();
    fill(waitingList, waiting);
    fill(missedList, missed);

    const count =
      waiting.length === 1 ? "1 card is waiting" : `${waiting.length} cards are waiting`;
    const [headline, advice] = WHEN_EMPTY[connection.state];
    setText(title, waiting.length > 0 ? count : headline);
    setText(hint, waiting.length > 0 ? "" : advice);
    missedTitle.hidden = missed.length === 0;
    const last = connection.lastAnswered;
    setText(outcome, last?.ended ? `${last.ended}: code ${last.screen.code}.` : "");
    prompt.update();
    if (places.some(({ element, top }) => !element.isConnected || element.offsetTop !== top))
      restartGuard();
  }

  const body = element(
    "main",
    "queue",
    title,
    outcome,
    hint,
    waitingList,
    prompt.element,
    missedTitle,
    missedList,
  );
  return { element: element("div", "screen", body), update };
}
