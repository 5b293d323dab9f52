// Starts the page, and moves between its screens.

import { Connection } from "./connection.js";
import { findInvitation } from "./pairing.js";
import { clearNotifications, installWorker, reloadAfresh, unsubscribe } from "./push.js";
import { cardView } from "./screens/card.js";
import { button, element, explain, notice, setText } from "./screens/dom.js";
import { confirmationView, invitationView, welcomeView } from "./screens/pair.js";
import { queueView } from "./screens/queue.js";
import { settingsView } from "./screens/settings.js";
import { restartGuard } from "./screens/tap-guard.js";
import { forgetPairing, loadPairing, savePairing, unlock } from "./store.js";

const VERSION = "{{version}}";

/** @type {Connection | undefined} */
let connection;
/** @type {View} */
let view = { element: element("div", ""), update() {} };
/** @type {"pairing" | "confirming" | "queue" | "above-queue"} */
let place = "pairing";

const back = button("plain", () => leave(), "‹ Queue");
const computerName = element("span", "name");
const settings = button(
  "plain",
  () => connection && enter(settingsView(connection, unpair)),
  "Settings",
);
const banner = notice("banner");
const outdated = button("banner", reloadAfresh, "This page is out of date. Tap to reload it.");

/** @param {View} next @param {typeof place} where */
function show(next, where) {
  view.element.replaceWith(next.element);
  view = next;
  place = where;
  scrollTo(0, 0);
  restartGuard();
  update();
}

function showQueue() {
  const current = connection;
  if (!current) return show(welcomeView("", useLink), "pairing");
  if (!current.pairing.confirmed)
    return show(confirmationView(current.pairing, unpair), "confirming");
  const open = (/** @type {Card} */ card) => enter(cardView(current, card, leave));
  show(queueView(current, open), "queue");
}

/** Shows a screen from which the phone's own Back leads to the queue. @param {View} next */
function enter(next) {
  history.pushState("above-queue", "");
  show(next, "above-queue");
}

function leave() {
  if (history.state === "above-queue") history.back();
  showQueue();
}

function connectionNews() {
  if (!connection || place === "pairing" || place === "confirming") return "";
  const { name } = connection.pairing.computer;
  const stale = connection.cards.size > 0 ? " These cards may be out of date." : "";
  return {
    online: "",
    connecting: "",
    offline:
      (navigator.onLine
        ? `Offline: ${name} cannot be reached.`
        : "Offline: this phone has no network.") + stale,
    silent: `${name} is not answering. It may be asleep, or have removed this phone.${stale}`,
  }[connection.state];
}

function update() {
  if (connection?.status && !connection.pairing.confirmed) {
    connection.pairing.confirmed = true;
    // If this is not saved, the next start waits for the computer once more.
    savePairing(connection.pairing).catch(() => {});
    if (place === "confirming") return showQueue();
  }
  const isPaired = place === "queue" || place === "above-queue";
  document.body.dataset.state = isPaired ? connection?.state : "unpaired";
  back.hidden = place !== "above-queue";
  settings.hidden = place !== "queue";
  setText(computerName, (isPaired && connection?.pairing.computer.name) || "approvald");
  setText(banner, connectionNews());
  outdated.hidden = !connection?.status || connection.status.page === VERSION;
  view.update();
}

/** @param {Pairing} pairing */
async function connect(pairing) {
  connection?.stop();
  connection = new Connection(pairing, await unlock(pairing.keys), update);
  showQueue();
  followVisibility();
}

/** Only a page in view follows the queue. For any other, the computer sends a push. */
function followVisibility() {
  if (document.hidden) return connection?.stop();
  restartGuard();
  connection?.start();
  clearNotifications().catch(() => {});
}

/** @param {string} link */
async function useLink(link) {
  const invitation = await findInvitation(link);
  const earlier = connection?.pairing;
  const paired = async (/** @type {Pairing} */ pairing) => {
    // The same computer replaces the earlier pairing by itself. Another is told, if it can be reached.
    if (earlier?.computer.spk !== pairing.computer.spk) await connection?.unpair().catch(() => {});
    await connect(pairing);
  };
  show(invitationView({ invitation, link, earlier }, paired, showQueue), "pairing");
}

/** Uses the code in the page's own address, and takes it out of the browser's history. */
async function useOwnAddress() {
  const link = location.href;
  if (!location.hash) return;
  history.replaceState(null, "", location.pathname);
  await useLink(link).catch((error) => {
    show(welcomeView(explain(error), useLink, connection && showQueue), "pairing");
  });
}

async function unpair() {
  if (!connection) return;
  const { computer, name, confirmed } = connection.pairing;
  const wasOnline = connection.state === "online";
  const wasSent = await connection.unpair().then(
    () => true,
    () => false,
  );
  connection.stop();
  connection = undefined;
  await forgetPairing();
  await unsubscribe().catch(() => {});
  const advice = `Unpaired here. To be sure that ${computer.name} knows, run “approvalctl devices remove” for ${name} there.`;
  history.replaceState(null, "");
  show(welcomeView((wasOnline && wasSent) || !confirmed ? "" : advice, useLink), "pairing");
}

async function start() {
  // A copy of the page on another server may lack the header that forbids frames.
  if (window.top !== window) throw new Error("This page does not run inside another.");
  if (!window.isSecureContext) throw new Error("This page needs HTTPS.");
  history.replaceState(null, "");
  const header = element(
    "header",
    "",
    element("nav", "", back, computerName, settings),
    banner,
    outdated,
  );
  document.body.replaceChildren(header, view.element);
  // Without the worker there are no pushes, which the queue then says.
  installWorker().catch(() => {});

  const pairing = await loadPairing();
  if (pairing) await connect(pairing);
  else showQueue();
  document.addEventListener("visibilitychange", followVisibility);
  addEventListener("online", followVisibility);
  addEventListener("hashchange", useOwnAddress);
  addEventListener(
    "popstate",
    () => place === "above-queue" && history.state !== "above-queue" && showQueue(),
  );
  setInterval(() => document.hidden || update(), 1000);
  await useOwnAddress();
}

start().catch((error) => document.body.replaceChildren(element("main", "", explain(error))));
