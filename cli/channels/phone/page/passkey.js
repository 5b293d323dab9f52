// Making the passkey, and signing an allow with it. `src/passkey.rs` checks the result.

import { b64u, random, sha256 } from "./bytes.js";

/** ES256, EdDSA and RS256, by their COSE numbers. */
const ALGORITHMS = [-7, -8, -257];

/** @param {string} computer The name under which the phone lists the passkey. */
export async function createPasskey(computer) {
  const name = `approvald on ${computer}`;
  const credential = await navigator.credentials.create({
    publicKey: {
      rp: { id: location.hostname, name: "approvald" },
      user: { id: random(16), name, displayName: name },
      challenge: random(32),
      pubKeyCredParams: ALGORITHMS.map((alg) => ({ type: "public-key", alg })),
      authenticatorSelection: { userVerification: "required", residentKey: "preferred" },
      attestation: "none",
    },
  });
  const { rawId, response } = /** @type {PublicKeyCredential} */ (credential);
  const publicKey = /** @type {AuthenticatorAttestationResponse} */ (response).getPublicKey();
  if (!publicKey) throw new Error("This browser does not give a passkey's public key.");
  return { id: rawId, publicKey: b64u(publicKey) };
}

/**
 * Has the person verify themselves, and signs this reach of this card.
 * @param {ArrayBuffer} passkeyId @param {Card} card @param {string} reach @param {AbortSignal} signal
 * @returns {Promise<Assertion>}
 */
export async function signAllow(passkeyId, card, reach, signal) {
  const credential = await navigator.credentials.get({
    signal,
    publicKey: {
      challenge: await sha256(`approvald/passkey/v1\n${card.id}\n${card.hash}\n${reach}`),
      rpId: location.hostname,
      allowCredentials: [{ type: "public-key", id: passkeyId }],
      userVerification: "required",
    },
  });
  const { response } = /** @type {PublicKeyCredential} */ (credential);
  const { authenticatorData, signature } = /** @type {AuthenticatorAssertionResponse} */ (response);
  return {
    authenticatorData: b64u(authenticatorData),
    clientData: b64u(response.clientDataJSON),
    signature: b64u(signature),
  };
}
