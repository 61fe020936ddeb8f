"use strict";
// On the portal's other pages: offers work on this device, sends what is finished, and says what is left.

(async () => {
  const me = document.currentScript.dataset.person;
  const able = isSecureContext && "serviceWorker" in navigator;
  for (const part of document.querySelectorAll("[data-phone]")) part.hidden = (part.dataset.phone === "able") !== able;
  if (able && matchMedia("(display-mode: standalone)").matches) phoneSync.keepPage().catch(() => {});
  if (!able || !(await phoneStore.exists())) return;
  if ((await phoneStore.person())?.id !== me) await phoneStore.lock();

  const notice = Object.assign(document.createElement("p"), { className: "notice warn" });
  const link = Object.assign(document.createElement("a"), { href: `${phoneStore.base}/phone` });
  notice.append(link);

  // Gives whether there is finished work that waits.
  async function show() {
    const person = await phoneStore.person();
    const here = person?.id === me ? (await phoneSync.checkouts(person)).filter(({ work }) => work && !work.returned) : [];
    link.textContent = here.some(({ work }) => work.refusal)
      ? gettext("Work on this device was not accepted. See why.")
      : gettext("You have work on this device that has not been returned.");
    if (!here.length) notice.remove();
    else if (!notice.isConnected) document.querySelector("main").prepend(notice);
    return here.some(({ plan, work }) => phonePlan.isToBeSent(plan, work));
  }

  async function sendAndShow() {
    if ((await show()) || !(await phoneStore.person())) await phoneSync.sendAll().then(show);
  }

  await sendAndShow();
  addEventListener("online", sendAndShow);
  setInterval(async () => (await show()) && sendAndShow(), 30_000);

  if (await phoneSync.sendLeftBehind(me).catch(() => false)) {
    const sent = Object.assign(document.createElement("p"), { className: "notice warn" });
    const textContent = gettext("A removed person's work on this device has been sent. Apply or discard it.");
    sent.append(Object.assign(document.createElement("a"), { href: `${phoneStore.base}/offline?kept=true`, textContent }));
    document.querySelector("main").prepend(sent);
  }
})();
