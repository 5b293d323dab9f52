// The cryptography of the relay protocol, on WebCrypto.

import { b64u, canonical, concat, fromB64u, fromUtf8, hex, random, sha256, utf8 } from "./bytes.js";

export const PROTOCOL = "hush/relay/v1";
export const SEALING_PREFIX = "hush_pk_";
export const SIGNING_PREFIX = "hush_spk_";
const TAG_BYTES = 16;

/** @param {string} x */
const sealingBytes = (x) => fromB64u(x.slice(SEALING_PREFIX.length));
/** @param {string} spk */
const signingBytes = (spk) => fromB64u(spk.slice(SIGNING_PREFIX.length));

/** 32 bytes of HKDF-SHA256. @param {BufferSource} input @param {Bytes} salt @param {string} info */
async function derive(input, salt, info) {
  const key = await crypto.subtle.importKey("raw", input, "HKDF", false, ["deriveBits"]);
  return crypto.subtle.deriveBits(
    { name: "HKDF", hash: "SHA-256", salt, info: utf8(info) },
    key,
    256,
  );
}

/** The boxes, and the key for hellos, that a pairing secret stands for. @param {Bytes} secret */
export async function rendezvous(secret) {
  const salt = utf8(PROTOCOL);
  const macBytes = await derive(secret, salt, "pair/hello-mac");
  const hmac = { name: "HMAC", hash: "SHA-256" };
  return {
    toApprover: b64u(await derive(secret, salt, "box/to-approver")),
    toRequester: b64u(await derive(secret, salt, "box/to-requester")),
    macKey: await crypto.subtle.importKey("raw", macBytes, hmac, false, ["sign", "verify"]),
  };
}

/** @param {Hello} hello @param {CryptoKey} macKey */
export async function writeHello(hello, macKey) {
  const mac = await crypto.subtle.sign("HMAC", macKey, utf8(canonical(hello)));
  return canonical({ ...hello, mac: b64u(mac) });
}

/**
 * The greeting in `text`, if its MAC holds.
 * @param {string} text @param {CryptoKey} macKey @returns {Promise<Hello | undefined>}
 */
export async function readHello(text, macKey) {
  try {
    const { mac, ...hello } = JSON.parse(text);
    const holds = await crypto.subtle.verify("HMAC", macKey, fromB64u(mac), utf8(canonical(hello)));
    return holds && hello.v === PROTOCOL ? hello : undefined;
  } catch {
    return undefined;
  }
}

/** The sixty digits that both sides show. @param {string} ours @param {string} theirs */
export async function safetyNumber(ours, theirs) {
  const keys = [ours, theirs].map(signingBytes).sort((a, b) => (hex(a) < hex(b) ? -1 : 1));
  const input = concat(utf8("hush/safety-number/v1"), ...keys);
  const hash = new DataView(await crypto.subtle.digest("SHA-512", input));
  const groups = Array.from({ length: 12 }, (_, at) => hash.getUint32(4 * at) % 100_000);
  return groups.map((group) => String(group).padStart(5, "0")).join(" ");
}

/** @param {"X25519" | "Ed25519"} algorithm */
export async function generateKeyPair(algorithm) {
  /** @type {KeyUsage[]} */
  const usages = algorithm === "X25519" ? ["deriveBits"] : ["sign", "verify"];
  const pair = /** @type {CryptoKeyPair} */ (
    await crypto.subtle.generateKey(algorithm, true, usages)
  );
  const publicBytes = new Uint8Array(await crypto.subtle.exportKey("raw", pair.publicKey));
  return { privateKey: pair.privateKey, publicBytes };
}

/**
 * The AES key and parameters of one envelope.
 * @param {CryptoKey} privateKey One side of the exchange.
 * @param {Bytes} publicBytes The other side.
 * @param {{epk: Bytes, recipient: Bytes, iv: Bytes}} envelope
 */
async function cipher(privateKey, publicBytes, { epk, recipient, iv }) {
  const other = await crypto.subtle.importKey("raw", publicBytes, "X25519", false, []);
  const shared = await crypto.subtle.deriveBits({ name: "X25519", public: other }, privateKey, 256);
  const bytes = await derive(shared, concat(epk, recipient), `${PROTOCOL}/seal`);
  const additionalData = concat(utf8(`${PROTOCOL}|seal|`), recipient);
  return {
    key: await crypto.subtle.importKey("raw", bytes, "AES-GCM", false, ["encrypt", "decrypt"]),
    parameters: { name: "AES-GCM", iv, additionalData },
  };
}

/** What is signed for a message. @param {string} kind @param {string} body */
const labelled = (kind, body) => utf8(`${PROTOCOL}/${kind}\n${body}`);

/**
 * Signs `message`, and encrypts it for the holder of the key `x`.
 * @param {{t: string}} message @param {Keys} keys @param {string} x
 */
export async function seal(message, keys, x) {
  const body = canonical(message);
  const sig = b64u(await crypto.subtle.sign("Ed25519", keys.signing, labelled(message.t, body)));
  const { privateKey, publicBytes: epk } = await generateKeyPair("X25519");
  const recipient = sealingBytes(x);
  const iv = random(12);
  const { key, parameters } = await cipher(privateKey, recipient, { epk, recipient, iv });
  const sealed = await crypto.subtle.encrypt(parameters, key, utf8(JSON.stringify({ body, sig })));
  const ct = b64u(sealed.slice(0, -TAG_BYTES));
  const tag = b64u(sealed.slice(-TAG_BYTES));
  return JSON.stringify({ v: 1, epk: b64u(epk), iv: b64u(iv), ct, tag });
}

/**
 * The message in `text` and its hash, if it is sealed to `keys` and signed by the key `spk`.
 * @param {string} text @param {Keys} keys @param {string} spk
 * @returns {Promise<{message: RequestMessage | WaitingMessage, hash: string} | undefined>}
 */
export async function open(text, keys, spk) {
  try {
    const sealed = JSON.parse(text);
    if (sealed.v !== 1) return undefined;
    const epk = fromB64u(sealed.epk);
    const envelope = { epk, recipient: sealingBytes(keys.x), iv: fromB64u(sealed.iv) };
    const { key, parameters } = await cipher(keys.sealing, epk, envelope);
    const encrypted = concat(fromB64u(sealed.ct), fromB64u(sealed.tag));
    const { body, sig } = JSON.parse(
      fromUtf8(await crypto.subtle.decrypt(parameters, key, encrypted)),
    );
    const message = JSON.parse(body);
    const sender = await crypto.subtle.importKey("raw", signingBytes(spk), "Ed25519", false, [
      "verify",
    ]);
    const holds = await crypto.subtle.verify(
      "Ed25519",
      sender,
      fromB64u(sig),
      labelled(message.t, body),
    );
    return holds ? { message, hash: hex(await sha256(body)) } : undefined;
  } catch {
    // Anyone who knows the box can post to it.
    return undefined;
  }
}
