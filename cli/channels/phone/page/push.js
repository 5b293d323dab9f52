// The service worker, and the subscription through which the computer wakes this phone.

import { b64u, fromB64u } from "./bytes.js";

export const canPush = "PushManager" in window && "Notification" in window;

/** Installs the worker, which shows pushes and keeps the page for when the computer is away. */
export async function installWorker() {
  const script = "worker.js";
  /** @type {{trustedTypes?: {createPolicy(name: string, rules: object): {createScriptURL(url: string): string}}}} */
  const { trustedTypes } = /** @type {object} */ (window);
  const policy = trustedTypes?.createPolicy("worker", { createScriptURL: () => script });
  await navigator.serviceWorker?.register(policy?.createScriptURL(script) ?? script);
}

async function subscription() {
  const registration = await navigator.serviceWorker?.getRegistration();
  return registration?.pushManager?.getSubscription();
}

/** The URL for pushes that are signed with `key`, or "" if there is none. @param {string} key */
export async function endpoint(key) {
  const current = await subscription();
  const subscribedWith = current?.options.applicationServerKey;
  return current && subscribedWith && b64u(subscribedWith) === key ? current.endpoint : "";
}

/** Asks for permission, and subscribes afresh. Call it from a tap. @param {string} key */
export async function subscribe(key) {
  if ((await Notification.requestPermission()) !== "granted") {
    throw new Error(
      "Notifications are blocked. Allow them in the settings of this browser or app.",
    );
  }
  await unsubscribe();
  const { pushManager } = await navigator.serviceWorker.ready;
  await pushManager.subscribe({ userVisibleOnly: true, applicationServerKey: fromB64u(key) });
}

export async function unsubscribe() {
  await (await subscription())?.unsubscribe();
}

/** Takes down the notifications, which say nothing that the open page does not. */
export async function clearNotifications() {
  const registration = await navigator.serviceWorker?.getRegistration();
  for (const notification of (await registration?.getNotifications?.()) ?? []) notification.close();
}

/** Loads the page from its server again, and not from the worker's copy. */
export async function reloadAfresh() {
  const registration = await navigator.serviceWorker?.getRegistration();
  const isOurs = (/** @type {string} */ name) => name.startsWith(`${registration?.scope} `);
  await Promise.all((await caches.keys()).filter(isOurs).map((name) => caches.delete(name)));
  location.reload();
}
