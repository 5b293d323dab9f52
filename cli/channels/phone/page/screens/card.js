// One card, and its answers. The screen stays with its card: it never moves on to another.

/** @import { Connection } from "../connection.js" */
import { button, element, explain, inOrder, notice, setText, timing, toned } from "./dom.js";
import { guarded, restartGuard } from "./tap-guard.js";

const MAX_NOTE_CHARACTERS = 1000;
const MAX_LABEL_BESIDE = 8;

/** Lines of a request, each behind a gutter that only the page draws. @param {Row[]} rows */
function input(rows) {
  const lines = rows.map(([kind, runs]) =>
    element("div", `line ${kind}`, element("div", "", ...runs.map(toned))),
  );
  return element("div", "input", ...lines);
}

/** The whole input, built only when it is asked for. @param {Row[]} rows */
function details(rows) {
  const made = element("details", "", element("summary", "", "Shortened: show all of it"));
  made.addEventListener("toggle", () => made.append(input(rows)), { once: true });
  return made;
}

/** @param {Row[]} rows */
function facts(rows) {
  const pairs = rows.flatMap(([label, runs], at) => {
    // A long label beside its text would narrow every other text too.
    const layout = label.length > MAX_LABEL_BESIDE ? "stacked" : "";
    const value = element("dd", layout, ...runs.map(toned));
    return label === rows[at - 1]?.[0] ? [value] : [element("dt", layout, label), value];
  });
  return element("dl", "", ...pairs);
}

/**
 * @param {Connection} connection @param {Card} card @param {() => void} leave Returns to the queue.
 * @returns {View}
 */
export function cardView(connection, card, leave) {
  const { screen } = card;
  let isSigning = false;
  let hasRead = false;

  const note = element("input", "");
  note.maxLength = MAX_NOTE_CHARACTERS;
  note.placeholder = "Sent with your answer";
  note.enterKeyHint = "done";
  note.addEventListener("keydown", ({ key }) => key === "Enter" && note.blur());

  /** @param {string} [reach] */
  async function answer(reach) {
    isSigning = true;
    update();
    await connection
      .answer(card, reach, note.value)
      .catch((error) => (card.problem = explain(error)));
    isSigning = false;
    update();
  }

  /** Whether `part` ends above the buttons. @param {HTMLElement} part */
  const isAboveBar = (part) =>
    part.getBoundingClientRect().bottom <= bar.getBoundingClientRect().top;

  /**
   * Allows, once all that the card says has been on the screen. Until then it scrolls on.
   * @param {Offer} offer @param {HTMLElement} [wording] The offer's own text, if that is further down.
   */
  function allow(offer, wording) {
    if (hasRead && (!wording || isAboveBar(wording))) return answer(offer.reach);
    scrollBy({ top: innerHeight * 0.6 });
    restartGuard();
  }

  /** @param {Offer} offer */
  function offerButton(offer) {
    const covers = element("small", "", ...inOrder(offer.covers));
    return button(
      "offer answer",
      guarded(() => allow(offer, covers)),
      element("b", "", offer.label),
      covers,
    );
  }

  const once = screen.offers.find((offer) => offer.reach === "once");
  const wider = screen.offers.filter((offer) => offer !== once).map(offerButton);
  const deny = button(
    "deny answer",
    guarded(() => answer()),
    screen.missed ? "Dismiss" : screen.deny,
  );
  const allowOnce = button(
    "answer",
    guarded(() => once && allow(once)),
  );
  const back = button("", leave, "Back to the queue");
  const problem = notice();
  const progress = notice("progress");
  const time = element("span", "");
  const end = element("div", "end");
  const options = element(
    "div",
    "options",
    element("label", "", "Note for the agent", note),
    ...wider,
  );

  const heading = element(
    "p",
    "heading",
    toned(screen.risk),
    element("span", "", `code ${screen.code}`),
    time,
  );
  const body = element(
    "main",
    "card",
    element("h1", "", screen.title),
    heading,
    input(screen.input),
  );
  if (screen.details.length > 0) body.append(details(screen.details));
  body.append(facts(screen.facts));
  if (once && once.covers !== "this call") {
    body.append(element("p", "covers", `${once.label}: `, ...inOrder(once.covers)));
  }
  body.append(end, options);
  const bar = element(
    "footer",
    "",
    problem,
    progress,
    element("div", "buttons", deny, allowOnce, back),
  );

  function checkRead() {
    if (hasRead || !end.isConnected || !isAboveBar(end)) return;
    hasRead = true;
    update();
  }
  const observer = new IntersectionObserver(checkRead, { threshold: [0, 0.25, 0.5, 0.75, 1] });
  observer.observe(end);
  observer.observe(options);

  function update() {
    if (card.ended && card.sent) return leave();
    const isOver = card.ended !== undefined;
    const canAnswer = connection.state === "online" && !isSigning && !card.sent;
    for (const control of [deny, allowOnce, ...wider]) control.disabled = !canAnswer;
    deny.hidden = isOver;
    allowOnce.hidden = isOver || !once;
    // Nobody waits for a note on a missed card.
    options.hidden = isOver || screen.missed;
    back.hidden = !isOver;
    setText(allowOnce, hasRead ? (once?.label ?? "") : "Read on ↓");
    allowOnce.classList.toggle("primary", hasRead);
    setText(time, isOver ? "" : timing(screen, connection.now()));
    time.className =
      !screen.missed && screen.expiresAt - connection.now() <= 15_000 ? "caution" : "";
    setText(problem, isOver ? "" : (card.problem ?? ""));
    setText(progress, isOver ? `${card.ended}.` : card.sent ? "Sending your answer…" : "");
    checkRead();
  }

  return { element: element("div", "screen", body, bar), update };
}
