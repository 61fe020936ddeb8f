"use strict";
// The offline work in this browser. docs/phone.md has the format.
// Each record is encrypted with its owner's key, which is here only until they log out.
// The service worker loads this file too, so it does not touch the page.

const phoneStore = (() => {
  const VERSION = 1;
  const base = location.pathname.match(/^\/portal\/[^/]+/)[0];
  const name = `marina-offline:${base}`;
  const channel = new BroadcastChannel(name);
  const unsaved = new Map(); // what the storage had no room for, by key
  const events = new EventTarget();
  channel.onmessage = () => events.dispatchEvent(new Event("changed"));
  let opened = null;

  function database() {
    return (opened ??= new Promise((resolve, reject) => {
      const request = indexedDB.open(name, VERSION);
      request.onupgradeneeded = () => request.result.createObjectStore("records");
      request.onerror = () => ((opened = null), reject(request.error));
      request.onsuccess = () => {
        const open = request.result;
        open.onversionchange = open.onclose = () => (open.close(), (opened = null));
        resolve(open);
      };
    }));
  }

  // Settles only when the change is on the disk.
  async function transact(mode, work) {
    const transaction = (await database()).transaction("records", mode, { durability: "strict" });
    const request = work(transaction.objectStore("records"));
    await new Promise((resolve, reject) => {
      transaction.oncomplete = resolve;
      transaction.onabort = () => reject(transaction.error);
    });
    return request?.result;
  }

  const get = (key) => transact("readonly", (records) => records.get(key));
  const put = (key, value) => transact("readwrite", (records) => records.put(value, key));
  const drop = (key) => transact("readwrite", (records) => records.delete(key));
  const below = (...start) => IDBKeyRange.bound(start, [...start, []]);
  const announce = () => channel.postMessage("changed");

  const importKey = (key) => crypto.subtle.importKey("raw", Uint8Array.from(atob(key), (one) => one.charCodeAt(0)), "AES-GCM", false, ["encrypt", "decrypt"]);

  async function seal(person, value) {
    const iv = crypto.getRandomValues(new Uint8Array(12));
    const plain = new TextEncoder().encode(JSON.stringify(value));
    return { version: VERSION, iv, data: await crypto.subtle.encrypt({ name: "AES-GCM", iv }, person.key, plain) };
  }

  // Fails for a record of another version or key, which is then left as it is.
  async function read(person, id, part) {
    const key = [person.id, id, part];
    if (unsaved.has(JSON.stringify(key))) return structuredClone(unsaved.get(JSON.stringify(key)).value);
    const record = await get(key);
    if (!record) return null;
    if (record.version !== VERSION) throw new Error(`A record has version ${record.version}.`);
    const plain = await crypto.subtle.decrypt({ name: "AES-GCM", iv: record.iv }, person.key, record.data);
    return JSON.parse(new TextDecoder().decode(plain));
  }

  // What cannot be stored stays in memory, where `read` finds it and `saveAgain` tries it again.
  async function write(person, id, part, value) {
    const key = [person.id, id, part];
    try {
      await put(key, await seal(person, value));
      unsaved.delete(JSON.stringify(key));
    } catch {
      unsaved.set(JSON.stringify(key), { person, id, part, value });
    }
    events.dispatchEvent(new Event("written"));
  }

  const locked = (work) => navigator.locks.request(name, work);

  // Removes the parts of a check-out that `unwanted` picks.
  async function remove(person, id, unwanted = () => true) {
    for (const [key, one] of unsaved) if (one.person.id === person.id && one.id === id && unwanted(one.part)) unsaved.delete(key);
    const keys = await transact("readonly", (records) => records.getAllKeys(below(person.id, id)));
    await transact("readwrite", (records) => keys.filter((key) => unwanted(key[2])).forEach((key) => records.delete(key)));
    events.dispatchEvent(new Event("written"));
    announce();
  }

  return {
    VERSION,
    base,
    name,
    events,
    read,
    write,
    remove,
    importKey,
    hasUnsaved: () => unsaved.size > 0,
    exists: async () => Boolean(isSecureContext && (await indexedDB.databases()).some((one) => one.name === name)),
    person: () => get("person"),
    isLoggingOut: () => get("logging out"),
    loggedOut: () => drop("logging out"),

    async unlock({ id, name: called, key }) {
      const known = await get("person");
      if (known?.id === id) return known;
      await drop("person");
      const person = { id, name: called, key: await importKey(key) };
      await put("person", person).finally(announce);
      return person;
    },

    async lock(endLogin) {
      await drop("person");
      announce();
      if (endLogin) await put("logging out", true).catch(() => caches.delete(name).then(() => put("logging out", true))); // makes room
    },

    // Stores a check-out whole or not at all. One that is here already keeps its work.
    add: (person, id, plan) =>
      locked(async () => {
        if (await get([person.id, id, "work"])) return;
        const work = { steps: [], drafts: {}, aside: [], files: {} };
        const sealed = { plan: await seal(person, plan), work: await seal(person, work) };
        await transact("readwrite", (records) => Object.entries(sealed).forEach(([part, one]) => records.put(one, [person.id, id, part])));
        announce();
      }),

    // The ids of the people who have a check-out here that is not returned.
    async owners() {
      const keys = await transact("readonly", (records) => records.getAllKeys());
      return [...new Set(keys.filter((key) => Array.isArray(key) && key[2] === "plan").map((key) => key[0]))];
    },

    async ids(person) {
      const keys = await transact("readonly", (records) => records.getAllKeys(below(person.id)));
      return keys.filter((key) => key[2] === "work").map((key) => key[1]);
    },

    // Changes the newest work, whichever tab wrote that. Gives what `edit` gives.
    change: (person, id, edit) =>
      locked(async () => {
        const work = await read(person, id, "work");
        if (!work) return undefined;
        const before = JSON.stringify(work);
        const result = edit(work);
        if (JSON.stringify(work) !== before) await write(person, id, "work", work).then(announce);
        return result;
      }),

    saveAgain: () =>
      locked(async () => {
        for (const one of [...unsaved.values()]) await write(one.person, one.id, one.part, one.value);
      }),
  };
})();
