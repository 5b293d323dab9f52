// The phone's side of a pairing.

import { fromB64u } from "./bytes.js";
import { post, read } from "./mailbox.js";
import { createPasskey } from "./passkey.js";
import { PROTOCOL, readHello, rendezvous, safetyNumber, writeHello } from "./protocol.js";
import { generateKeys, savePairing } from "./store.js";

const CODE =
  /hushpair1:([\w-]{43})@(https:\/\/\S+|http:\/\/(?:localhost|127\.0\.0\.1)(?:[:/]\S*)?)/;
const AGAIN = "Run “approvalctl pair --phone” on the computer for a new one.";
const HELLO_WAIT_SECS = 3;

/** @typedef {Awaited<ReturnType<typeof findInvitation>>} Invitation */

/** This page's URL, as the computer writes it. */
const ownUrl = () => new URL(".", location.href).href.replace(/\/$/, "");

/** Finds the computer that waits under the code in `link`. @param {string} link */
export async function findInvitation(link) {
  // Some scanners and messengers escape the fragment.
  const plain = link.replace(/%3A|%2F|%40/gi, decodeURIComponent);
  const [, secret, relay] = CODE.exec(plain) ?? [];
  if (!secret) throw new Error("That is not a pairing link. Paste the whole link.");
  const meeting = await rendezvous(fromB64u(secret));
  /** @param {string} box @param {number} seconds */
  const greetings = async (box, seconds) => {
    const { messages } = await read(relay, box, 0, seconds).catch(() => {
      throw new Error(
        `${new URL(relay).host} cannot be reached. Is “approvalctl pair --phone” still running?`,
      );
    });
    return Promise.all(messages.map((text) => readHello(text, meeting.macKey)));
  };

  const theirs = await greetings(meeting.toApprover, HELLO_WAIT_SECS);
  const computer = theirs.find((hello) => hello?.t === "hello" && hello.role === "requester");
  if ((await greetings(meeting.toRequester, 0)).some((hello) => hello?.role === "approver")) {
    throw new Error(`This link has been used. ${AGAIN}`);
  }
  if (!computer || theirs.some((greeting) => greeting?.t === "approvald/closed")) {
    throw new Error(`This link has expired. ${AGAIN}`);
  }
  const page = computer.approvald?.page;
  if (!page) throw new Error(`This code is for another computer, not for a phone. ${AGAIN}`);
  if (page !== ownUrl()) throw new Error(`This link is for the page at ${page}. Open it there.`);
  return { ...meeting, relay, computer };
}

/**
 * Makes the passkey and the keys, saves the pairing and tells the computer.
 * @param {Invitation} invitation @param {string} name What the computer will call this phone.
 */
export async function accept({ relay, toApprover, toRequester, macKey, computer }, name) {
  const passkey = await createPasskey(computer.name);
  const keys = await generateKeys();
  /** @type {Pairing} */
  const pairing = {
    computer: { name: computer.name, x: computer.x, spk: computer.spk },
    name,
    relay,
    toApprover,
    toRequester,
    safetyNumber: await safetyNumber(keys.spk, computer.spk),
    passkeyId: passkey.id,
    keys,
    confirmed: false,
  };
  await savePairing(pairing);
  const approvald = { at: Date.now(), passkey: passkey.publicKey };
  const { x, spk } = keys;
  const hello = {
    t: "hello",
    v: PROTOCOL,
    role: "approver",
    name,
    x,
    spk,
    peer: computer.spk,
    approvald,
  };
  await post(relay, toRequester, await writeHello(hello, macKey));
  return pairing;
}
