// The service worker. It shows pushes, and keeps the page's files so that the page can open, and
// say that it is offline, while the computer is away.

const worker = /** @type {ServiceWorkerGlobalScope} */ (/** @type {unknown} */ (self));
const { scope } = worker.registration;
const CACHE = `${scope} {{version}}`;
const FILES = [".", ..."{{files}}".split(" ")].map((name) => new URL(name, scope).href);

async function keepFiles() {
  const cache = await caches.open(CACHE);
  await cache.addAll(FILES.map((url) => new Request(url, { cache: "reload" })));
}

async function dropOlderFiles() {
  const older = (await caches.keys()).filter(
    (name) => name.startsWith(`${scope} `) && name !== CACHE,
  );
  await Promise.all(older.map((name) => caches.delete(name)));
}

/** @param {Request} request */
async function keptOrFetched(request) {
  const kept = await caches.match(request, { cacheName: CACHE });
  if (kept) return kept;
  // The page has emptied the cache, because it was out of date.
  const reply = await fetch(request.url, { cache: "reload" });
  if (reply.ok) await (await caches.open(CACHE)).put(request, reply.clone());
  return reply;
}

async function showPage() {
  const windows = await worker.clients.matchAll({ type: "window", includeUncontrolled: true });
  const page = windows.find((window) => window.url.startsWith(scope));
  await (page ? page.focus() : worker.clients.openWindow(scope));
}

worker.addEventListener("install", (event) => {
  event.waitUntil(keepFiles().then(() => worker.skipWaiting()));
});

worker.addEventListener("activate", (event) => event.waitUntil(dropOlderFiles()));

worker.addEventListener("fetch", (event) => {
  if (FILES.includes(event.request.url.split("#")[0]))
    event.respondWith(keptOrFetched(event.request));
});

// A push has no content. iOS ends a subscription whose pushes show nothing, so each one is shown.
worker.addEventListener("push", (event) => {
  const options = {
    body: "Open approvald to answer it.",
    icon: "icon.png",
    tag: "card",
    renotify: true,
  };
  event.waitUntil(worker.registration.showNotification("A card is waiting", options));
});

worker.addEventListener("notificationclick", (event) => {
  event.notification.close();
  event.waitUntil(showPage());
});
