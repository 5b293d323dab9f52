// The steps from an unpaired page to a confirmed pairing.

/** @import { Invitation } from "../pairing.js" */
import { accept } from "../pairing.js";
import { action, button, element, needsInstalling, notice, safetyNumber, setText } from "./dom.js";

/** @param {(Node | string)[]} content @param {Node} problem @param {Node[]} buttons @returns {View} */
function step(content, problem, ...buttons) {
  const bar = element("footer", "", problem, element("div", "buttons", ...buttons));
  return {
    element: element("div", "screen", element("main", "stack", ...content), bar),
    update() {},
  };
}

function suggestedName() {
  return /iPhone|iPad|Android/.exec(navigator.userAgent)?.[0] ?? "browser";
}

/**
 * Asks for a link.
 * @param {string} news @param {(link: string) => Promise<void>} useLink
 * @param {() => void} [cancel] Returns to a pairing that the page still has.
 */
export function welcomeView(news, useLink, cancel) {
  const problem = notice();
  setText(problem, news);
  const link = element("input", "");
  link.type = "url";
  link.placeholder = "https://…#hushpair1:…";
  const content = [
    element("h1", "", "Answer your agents from here"),
    element("p", "", "On the computer where they work, run:"),
    element("p", "command", "approvalctl pair --phone"),
    element("p", "", "Scan its QR code with the camera, or paste its link."),
    element("label", "", "Pairing link", link),
  ];
  const next = action("primary", "Continue", problem, () => useLink(link.value));
  return step(content, problem, ...(cancel ? [button("", cancel, "Cancel"), next] : [next]));
}

/**
 * Offers to pair with the computer that was found.
 * @param {{invitation: Invitation, link: string, earlier: Pairing | undefined}} found
 * @param {(pairing: Pairing) => Promise<void>} paired @param {() => void} cancel
 */
export function invitationView({ invitation, link, earlier }, paired, cancel) {
  const problem = notice();
  const name = element("input", "");
  name.value = earlier?.name ?? suggestedName();
  name.maxLength = 64;
  /** @type {HTMLElement[]} */
  const content = [
    element("h1", "", `Pair with ${invitation.computer.name}?`),
    element(
      "p",
      "",
      "Its cards will come to this phone. Each allow takes your fingerprint, face or PIN.",
    ),
    element("label", "", "Name of this phone", name),
  ];
  if (earlier)
    content.push(
      element("p", "caution", `This replaces the pairing with ${earlier.computer.name}.`),
    );
  if (needsInstalling) {
    const advice =
      "Only an installed page gets notifications. Copy the link, choose Share and Add to Home Screen, " +
      "then open approvald from there and paste the link.";
    const copy = action("", "Copy the link", problem, () => navigator.clipboard.writeText(link));
    content.push(element("section", "panel", element("p", "", advice), copy));
  }
  const pair = action("primary", "Make a passkey", problem, async () => {
    await paired(await accept(invitation, name.value.trim().toWellFormed() || suggestedName()));
  });
  return step(content, problem, button("", cancel, "Cancel"), pair);
}

/** Shows the safety number until the computer has confirmed. @param {Pairing} pairing @param {() => Promise<void>} cancel */
export function confirmationView(pairing, cancel) {
  const problem = notice();
  const content = [
    element("h1", "", `Confirm on ${pairing.computer.name}`),
    element("p", "", "Allow the pairing there only if it shows this same safety number:"),
    safetyNumber(pairing.safetyNumber),
    element("p", "faint", "Waiting for the computer…"),
  ];
  return step(content, problem, action("", "Cancel", problem, cancel));
}
