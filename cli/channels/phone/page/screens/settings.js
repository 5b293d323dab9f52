// Notifications, the pairing's facts, and unpairing.

/** @import { Connection } from "../connection.js" */
import { canPush, subscribe, unsubscribe } from "../push.js";
import { action, button, element, needsInstalling, notice, safetyNumber, setText } from "./dom.js";

/** Says why no push would come, and offers to mend that. Hidden when one would. @param {Connection} connection */
export function notificationsPrompt(connection) {
  const why = element("p", "");
  const problem = notice();
  const turnOn = action("", "Turn on notifications", problem, async () => {
    await subscribe(connection.status?.pushKey ?? "");
    await connection.refreshEndpoint();
  });
  turnOn.hidden = !canPush;
  const made = element("section", "panel", why, problem, turnOn);

  function reason() {
    if (needsInstalling)
      return "For notifications, add this page to the Home Screen and pair it there.";
    if (!canPush)
      return "This browser has no notifications, so you see cards only while this page is open.";
    if (!connection.endpoint) return "Get a notification when a card has waited a few seconds.";
    const failure = connection.status?.pushProblem;
    return failure ? `Notifications are not arriving: ${failure}.` : "";
  }

  function update() {
    setText(why, reason());
    made.hidden = connection.state !== "online" || !reason();
  }
  return { element: made, update };
}

/** @param {Connection} connection @param {() => Promise<void>} unpair @returns {View} */
export function settingsView(connection, unpair) {
  const { computer, name } = connection.pairing;
  const problem = notice();
  const prompt = notificationsPrompt(connection);
  const turnOff = action("", "Turn off notifications", problem, async () => {
    await unsubscribe();
    await connection.refreshEndpoint();
  });
  const confirmation = element(
    "section",
    "panel",
    element("p", "", `This phone will no longer get the cards of ${computer.name}.`),
    action("deny", "Unpair now", problem, unpair),
  );
  confirmation.hidden = true;
  const body = element(
    "main",
    "stack",
    element("h1", "", `Paired with ${computer.name}`),
    element(
      "p",
      "",
      `“approvalctl devices” there lists this phone as ${name}, with this safety number:`,
    ),
    safetyNumber(connection.pairing.safetyNumber),
    prompt.element,
    turnOff,
    button("deny", () => (confirmation.hidden = !confirmation.hidden), "Unpair this phone"),
    confirmation,
    problem,
  );

  function update() {
    prompt.update();
    turnOff.hidden = !connection.endpoint;
  }
  return { element: element("div", "screen", body), update };
}
