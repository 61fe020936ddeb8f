"use strict";
// Shows the page for offline work when the server cannot be reached, and sends work in the background.
// It keeps no other page. phone_sync.js fills the cache.

importScripts(...["phone_store", "phone_plan", "phone_sync"].map((name) => `static/${name}.js${location.search}`));

const PAGE = `${phoneStore.base}/phone`;
const START_MS = 4000; // that the installed portal waits for a weak network when it is opened
const kept = (request) => caches.match(request, { cacheName: phoneStore.name });

addEventListener("install", () => skipWaiting());
addEventListener("activate", (event) => event.waitUntil(clients.claim()));

async function pageOrOffline(request, path) {
  if (!(await kept(PAGE))) return fetch(request);
  try {
    await phoneSync.finishLogout();
    const late = new Promise((_, reject) => path === "/" && setTimeout(reject, START_MS));
    late.catch(() => {});
    const response = await Promise.race([fetch(request), late]);
    // Marina's own error pages have a policy. Without one, it is a balancer that finds no Marina.
    if (response.status < 502 || response.headers.has("content-security-policy")) return response;
  } catch {
    // There is no network.
  }
  return Response.redirect(PAGE, 303);
}

addEventListener("fetch", (event) => {
  const { request } = event;
  const url = new URL(request.url);
  if (url.origin !== location.origin || !url.pathname.startsWith(`${phoneStore.base}/`)) return;
  const path = url.pathname.slice(phoneStore.base.length);
  const opensPage = request.mode === "navigate";
  if (request.method !== "GET") {
    // Every "Log out" goes by the page that warns of unsent work, and locks it away.
    if (opensPage && path === "/logout") event.respondWith(Response.redirect(`${PAGE}#logout`, 303));
  } else if (path.startsWith("/static/") || (opensPage && path === "/phone")) {
    event.respondWith(kept(opensPage ? PAGE : request).then((found) => found ?? fetch(request)));
  } else if (opensPage) {
    event.respondWith(pageOrOffline(request, path));
  }
});

// The browser tries again later if this fails.
addEventListener("sync", (event) =>
  event.waitUntil(phoneSync.sendAll().then((outcome) => outcome === "network" && Promise.reject(new Error("Not sent.")))),
);
