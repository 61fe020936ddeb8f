"use strict";
// Sends finished work to the server, and finds out who is logged in. Pages and the service worker use it.

const phoneSync = (() => {
  const SHORT_MS = 15_000;
  const LONG_MS = 600_000; // for photos on a weak connection
  const ask = (path, options = {}, limit = SHORT_MS) =>
    fetch(phoneStore.base + path, { redirect: "manual", signal: AbortSignal.timeout(limit), ...options });

  function post(path, { csrf_token }, token = "", file = null) {
    const body = new FormData();
    body.set("csrf_token", csrf_token);
    body.set("token", token);
    if (file) body.set("file", new Blob([JSON.stringify(file)]), "work.json");
    return ask(path, { method: "POST", body }, file ? LONG_MS : SHORT_MS);
  }

  // Its `login` is null if nobody is logged in. Fails if the server cannot be reached.
  async function currentSession() {
    const response = await ask("/phone/session");
    if (!response.ok) throw new TypeError(`The server answered ${response.status}.`);
    return response.json();
  }

  // Somebody who logged out with no network still has a login, which the next person must not get.
  async function finishLogout() {
    if (!(await phoneStore.isLoggingOut())) return;
    const current = await currentSession();
    if (current.login && (await post("/logout", current)).type !== "opaqueredirect") throw new TypeError("The login has not ended.");
    await phoneStore.loggedOut();
  }

  // Whoever is logged in gets their own work, in place of anybody else's.
  const session = () =>
    navigator.locks.request(`${phoneStore.name} login`, async () => {
      await finishLogout();
      const current = await currentSession();
      if (current.login && !(await phoneStore.isLoggingOut())) await phoneStore.unlock(current.login);
      return current;
    });

  // Locks the work away at once, and ends the login now or at the next contact. Gives whether it has.
  async function logOut() {
    await phoneStore.lock(true);
    return navigator.locks.request(`${phoneStore.name} login`, async () => {
      await phoneStore.lock(true); // again, in case an answer that was under way has unlocked it
      return finishLogout().then(() => true, () => false);
    });
  }

  // The person's check-outs, each with `plan` and `work` unless it is `unreadable`.
  async function checkouts(person) {
    const one = async (id) => ({ id, work: await phoneStore.read(person, id, "work"), plan: await phoneStore.read(person, id, "plan") });
    const found = await Promise.all((await phoneStore.ids(person)).map((id) => one(id).catch(() => ({ id, unreadable: true }))));
    return found.filter(({ work, plan, unreadable }) => unreadable || work?.returned || (work && plan));
  }

  // The work as the server takes it, or the first form that names a file which was never stored.
  async function packed(person, id, work) {
    const files = {};
    const forms = [...work.steps, ...Object.values(work.drafts)];
    for (const [position, form] of forms.entries()) {
      for (const file of Object.values(form.fields).filter((text) => Object.hasOwn(work.files, text))) {
        files[file] = await phoneStore.read(person, id, `file ${file}`);
        if (!files[file]) return { refusal: { missing: work.files[file].name, step: position + 1 } };
      }
    }
    const steps = work.steps.map(({ item, at, fields }) => ({ item, at, fields }));
    const drafts = Object.fromEntries(Object.entries(work.drafts).map(([item, draft]) => [item, draft.fields]));
    return { sent: { steps, drafts, files } };
  }

  // Gives "login" if it needs one, and fails if the outcome is unknown.
  async function send(current, person, id, plan) {
    // From now on the work may have taken effect, so it must not change until the server has said.
    const work = await phoneStore.change(person, id, (newest) => phonePlan.isToBeSent(plan, newest) && Object.assign(newest, { sent: true }));
    if (!work) return;
    const refuse = (refusal) => phoneStore.change(person, id, (newest) => Object.assign(newest, { refusal, sent: false, ending: false }));
    const { sent, refusal } = await packed(person, id, work);
    if (refusal) return refuse(refusal);
    const response = await post(`/phone/checkouts/${id}/return`, current, plan.token, sent);
    if (response.status === 401) return "login";
    if (response.status === 413 && !response.headers.get("content-type")?.includes("json")) return refuse({ tooLarge: true });
    if (response.status >= 429) throw new Error(`The server answered ${response.status}.`);
    const answer = await response.json();
    if (!response.ok) return refuse(answer);
    await phoneStore.write(person, id, "work", { returned: answer.message, case: plan.case, model: plan.model });
    await phoneStore.remove(person, id, (part) => part !== "work");
    await phoneStore.saveAgain(); // there may be room now
  }

  // Gives "sent" if nothing is left to send, and otherwise "login" or "network".
  const sendAll = () =>
    navigator.locks.request(`${phoneStore.name} sending`, async () => {
      try {
        const current = await session();
        const person = await phoneStore.person();
        const due = (person ? await checkouts(person) : []).filter(({ plan, work }) => work && phonePlan.isToBeSent(plan, work));
        let outcome = "sent";
        for (const { id, plan } of due) {
          const result = await send(current, person, id, plan).catch(() => "network");
          if (result === "login" || result === "network") outcome = result;
        }
        return outcome;
      } catch {
        return "network";
      }
    });

  // A removed person cannot log in to unlock their work, so an administrator's login sends it.
  // The server keeps it. Gives whether it has got any.
  const sendLeftBehind = (me) =>
    navigator.locks.request(`${phoneStore.name} sending`, async () => {
      const others = (await phoneStore.owners()).filter((id) => id !== me);
      const current = others.length > 0 && (await currentSession());
      let any = false;
      for (const owner of current.login?.administrator ? others : []) {
        const response = await ask(`/phone/keys/${encodeURIComponent(owner)}`);
        if (!response.ok) continue;
        const person = { id: owner, key: await phoneStore.importKey((await response.json()).key) };
        for (const { id, plan, work } of await checkouts(person)) {
          if (!work || !phonePlan.hasEntries(work) || work.refusal?.kept) continue;
          await phoneStore.change(person, id, (newest) => Object.assign(newest, { refusal: null, ending: true }));
          await send(current, person, id, plan);
          if (!(await phoneStore.read(person, id, "work")).refusal?.kept) continue;
          await phoneStore.remove(person, id);
          any = true;
        }
      }
      return any;
    });

  // Makes the page for offline work open with no network. The page goes in last, so that it never lacks a file.
  async function keepPage() {
    const response = await ask("/phone", { credentials: "omit" });
    if (!response.ok) throw new TypeError(`The server answered ${response.status}.`);
    const page = new DOMParser().parseFromString(await response.clone().text(), "text/html");
    const wanted = [...page.querySelectorAll("script[src], link[href*='/static/']")].map((one) => one.src ?? one.href);
    const cache = await caches.open(phoneStore.name);
    const held = (await cache.keys()).map((one) => one.url);
    await cache.addAll(wanted.filter((url) => !held.includes(url)));
    await cache.put(`${phoneStore.base}/phone`, response);
    await Promise.all(held.filter((url) => url.includes("/static/") && !wanted.includes(url)).map((url) => cache.delete(url)));
    await navigator.serviceWorker.register(`${phoneStore.base}/service-worker.js${new URL(wanted[0]).search}`);
    await navigator.serviceWorker.ready;
  }

  return { ask, session, logOut, keepPage, finishLogout, checkouts, sendAll, sendLeftBehind, LONG_MS };
})();
