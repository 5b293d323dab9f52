// This phone's keys and its pairing, in IndexedDB.
//
// Safari reads a record that holds an X25519 key back as null, so the private keys are stored
// encrypted under an AES key that cannot be exported.

import { b64u, random } from "./bytes.js";
import { SEALING_PREFIX, SIGNING_PREFIX, generateKeyPair } from "./protocol.js";

const STORE = "pairings";
/** Copies of the page under different paths of one host each have a pairing of their own. */
const RECORD = new URL(".", location.href).pathname;

/** @returns {Promise<StoredKeys>} */
export async function generateKeys() {
  const aes = { name: "AES-GCM", length: 256 };
  const wrapper = await crypto.subtle.generateKey(aes, false, ["wrapKey", "unwrapKey"]);
  /** @param {CryptoKey} key */
  const wrap = async (key) => {
    const iv = random(12);
    return {
      iv,
      wrapped: await crypto.subtle.wrapKey("pkcs8", key, wrapper, { name: "AES-GCM", iv }),
    };
  };
  const sealing = await generateKeyPair("X25519");
  const signing = await generateKeyPair("Ed25519");
  return {
    wrapper,
    sealing: await wrap(sealing.privateKey),
    signing: await wrap(signing.privateKey),
    x: SEALING_PREFIX + b64u(sealing.publicBytes),
    spk: SIGNING_PREFIX + b64u(signing.publicBytes),
  };
}

/** @param {StoredKeys} stored @returns {Promise<Keys>} */
export async function unlock({ wrapper, sealing, signing, x, spk }) {
  /** @param {StoredKeys["sealing"]} key @param {string} algorithm @param {KeyUsage} usage */
  const unwrap = ({ iv, wrapped }, algorithm, usage) =>
    crypto.subtle.unwrapKey("pkcs8", wrapped, wrapper, { name: "AES-GCM", iv }, algorithm, false, [
      usage,
    ]);
  return {
    sealing: await unwrap(sealing, "X25519", "deriveBits"),
    signing: await unwrap(signing, "Ed25519", "sign"),
    x,
    spk,
  };
}

/**
 * Runs one request in a transaction, and gives its result once that is committed.
 * @template T
 * @param {IDBTransactionMode} mode @param {(store: IDBObjectStore) => IDBRequest<T>} act
 * @returns {Promise<T>}
 */
function transact(mode, act) {
  return new Promise((resolve, reject) => {
    const opening = indexedDB.open("approvald", 1);
    opening.onupgradeneeded = () => opening.result.createObjectStore(STORE);
    opening.onerror = () => reject(opening.error);
    opening.onsuccess = () => {
      try {
        const transaction = opening.result.transaction(STORE, mode);
        const request = act(transaction.objectStore(STORE));
        transaction.oncomplete = () => resolve(request.result);
        transaction.onabort = () => reject(transaction.error);
      } catch (error) {
        reject(error);
      } finally {
        opening.result.close();
      }
    };
  });
}

/** @returns {Promise<Pairing | undefined>} */
export async function loadPairing() {
  return (await transact("readonly", (store) => store.get(RECORD))) ?? undefined;
}

/** @param {Pairing} pairing */
export async function savePairing(pairing) {
  await transact("readwrite", (store) => store.put(pairing, RECORD));
  if (!(await loadPairing())) {
    throw new Error("This browser does not keep keys. Leave private browsing or Lockdown Mode.");
  }
  // Without this a browser may clear the keys when space runs low. It is free to refuse.
  navigator.storage?.persist?.().catch(() => {});
}

export function forgetPairing() {
  return transact("readwrite", (store) => store.delete(RECORD));
}
