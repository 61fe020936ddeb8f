"use strict";
// Saves the draft while its author types. What the server has not got stays in the browser's
// storage, and is saved when the draft is next opened.

const draft = (() => {
  const PAUSE_MS = 700;
  const LONGEST_WAIT_MS = 5000; // for somebody who never pauses, and after a failure
  const KEEPALIVE_BYTES = 60_000; // browsers send no more from a page that is closing
  const { area } = source;
  const settings = document.getElementById("editor").dataset;
  const status = document.getElementById("saved");
  const tokenFields = () => document.querySelectorAll("[name=csrf_token]");
  const parse = async (response) => new DOMParser().parseFromString(await response.text(), "text/html");

  let token = settings.token;
  let seen = settings.revision;
  const writer = crypto.getRandomValues(new BigUint64Array(1))[0].toString(36);
  let sequence = 0;
  let savedText = area.defaultValue; // null while it is unknown what the server has
  let saving = Promise.resolve();
  let timer = null;
  let typingSince = 0;
  let backupKey = null;

  const address = () => `${settings.drafts}/${token}`;
  const isSaved = () => area.value === savedText;

  // After a new login in another tab, this page's forms need a new token.
  async function renewLogin() {
    const response = await fetch(settings.drafts);
    const fresh = !response.redirected && response.ok && (await parse(response)).querySelector("[name=csrf_token]");
    if (!fresh) throw new Error("Your login has ended. Log in again in another tab.");
    for (const field of tokenFields()) field.value = fresh.value;
  }

  async function post(action, body, keepalive = false) {
    const send = () => {
      body.set("csrf_token", tokenFields()[0].value);
      body.set("_background", "yes");
      body.set("based_on", settings.basedOn);
      return fetch(`${address()}/${action}`, { method: "POST", body, keepalive }).catch(() => {
        throw new Error("Marina is not answering.");
      });
    };
    let response = await send();
    if (response.redirected || [401, 403].includes(response.status)) response = await renewLogin().then(send);
    if (response.ok && !response.redirected) return response;
    throw new Error((await parse(response)).querySelector("[data-cause]")?.textContent ?? "Marina is not answering.");
  }

  function tell(text, failed) {
    if (status.textContent !== text) status.textContent = text;
    status.className = failed ? "error" : "hint";
  }

  // Gives whether the browser has kept it: its storage may be full or switched off.
  function backUp() {
    try {
      if (backupKey) localStorage.removeItem(backupKey);
      backupKey = isSaved() ? null : `${address()} ${writer}`;
      if (backupKey) localStorage.setItem(backupKey, JSON.stringify({ text: area.value, seen, writer }));
      return true;
    } catch {
      return false;
    }
  }

  function saveBody() {
    const body = new FormData();
    for (const [name, value] of Object.entries({ text: area.value, seen, revision: `${writer}.${++sequence}` })) body.set(name, value);
    return body;
  }

  function goOnAsCopy(copy) {
    for (const form of document.querySelectorAll("dialog form")) form.action = form.action.replace(token, copy);
    token = copy;
    history.replaceState(null, "", address());
    document.getElementById("copied").hidden = false;
  }

  async function send() {
    if (isSaved()) return tell("Saved");
    const [text, body] = [area.value, saveBody()];
    savedText = null;
    try {
      const reply = await (await post("save", body)).json();
      if (reply.token !== token) goOnAsCopy(reply.token);
      [savedText, seen] = [text, body.get("revision")];
      for (const field of document.querySelectorAll("[name=_revision]")) field.value = seen;
      backUp();
      tell(isSaved() ? "Saved" : "Saving…");
    } catch (error) {
      tell(`Not saved. ${error.message} Your text stays ${backUp() ? "in this browser" : "on this page"}.`, true);
      timer ??= setTimeout(save, LONGEST_WAIT_MS);
    }
  }

  function save() {
    clearTimeout(timer);
    timer = null;
    return (saving = saving.then(send));
  }

  // A tab holds the lock of its writer, so a backup whose lock is free has been left behind.
  async function restore() {
    const held = (await navigator.locks?.query())?.held.map((lock) => lock.name) ?? [];
    const key = Object.keys(localStorage).find((one) => one.startsWith(`${address()} `) && !held.includes(one.split(" ")[1]));
    if (!key || !isSaved()) return;
    const kept = JSON.parse(localStorage.getItem(key));
    backupKey = key;
    if (kept.text === area.value) return backUp();
    if (!seen.startsWith(`${kept.writer}.`)) seen = kept.seen;
    area.value = kept.text;
    area.dispatchEvent(new Event("input"));
  }

  area.addEventListener("input", () => {
    if (!timer) typingSince = Date.now();
    clearTimeout(timer);
    timer = setTimeout(save, Math.min(PAUSE_MS, typingSince + LONGEST_WAIT_MS - Date.now()));
    if (status.className !== "error") tell("Saving…");
    backUp();
  });
  addEventListener("online", save);
  document.addEventListener("visibilitychange", () => {
    if (document.hidden && !isSaved() && new Blob([area.value]).size < KEEPALIVE_BYTES) post("save", saveBody(), true).catch(() => {});
    if (timer) savedText = null;
  });
  addEventListener("beforeunload", (event) => {
    if (!isSaved() && (status.className === "error" || !backUp())) event.preventDefault();
  });
  document.addEventListener("keydown", (event) => {
    if (event.key !== "s" || !(event.ctrlKey || event.metaKey)) return;
    event.preventDefault();
    save();
  });
  // Publishing and discarding name the revision that they mean, so that is saved first.
  document.addEventListener("submit", async (event) => {
    const dialog = event.target.closest("dialog");
    if (!dialog || isSaved()) return;
    event.preventDefault();
    await save();
    isSaved() ? event.target.requestSubmit() : dialog.close();
  }, true);

  navigator.locks?.request(writer, () => new Promise(() => {}));
  restore().catch(() => {}); // without storage there is nothing to restore

  return { post, parse };
})();
