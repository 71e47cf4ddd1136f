// Every page works without this. It adds the keys, live updates, the editor's cursor and the theme; forms.js adds more.
"use strict";

const root = document.documentElement;
const all = (selector) => [...document.querySelectorAll(selector)];
root.dataset.theme = localStorage.theme ?? "";

function switchTheme() {
  const isDark = root.dataset.theme ? root.dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  localStorage.theme = root.dataset.theme = isDark ? "light" : "dark";
}

function press(event) {
  if (document.readyState === "loading") return addEventListener("DOMContentLoaded", () => press(event));
  const field = event.target.closest("input, textarea, select");
  if (field) {
    const isDone = event.key === "Escape" || (event.key === "Enter" && field.matches("#verdict input"));
    if (isDone) field.blur();
    return;
  }
  if (event.repeat || event.ctrlKey || event.metaKey || event.altKey) return;
  const target = all("[data-key]").find((one) => one.dataset.key === event.key.toLowerCase() && one.checkVisibility());
  if (!target) return;
  event.preventDefault();
  if (target.matches("input, textarea")) target.focus();
  else target.click();
}

const shown = (part) => part.innerHTML.replaceAll(/ data-left="-?\d+"/g, "");

async function keepLive(seconds) {
  setTimeout(keepLive, seconds * 1000, seconds);
  const isInUse = (part) => part.contains(document.activeElement) || (!getSelection().isCollapsed && getSelection().containsNode(part, true));
  if (document.hidden || root.dataset.sent) return;
  const response = await fetch(location.href, { headers: { "X-Polling": "1" } }).catch(() => null);
  document.getElementById("offline").hidden = Boolean(response?.ok);
  if (response?.redirected) return location.reload();
  if (!response?.ok) return;
  const fresh = new DOMParser().parseFromString(await response.text(), "text/html");
  for (const part of all("[data-live], [data-live-too]")) {
    const next = fresh.getElementById(part.id);
    if (!isInUse(part) && shown(next) !== shown(part)) part.replaceWith(next);
  }
}

async function awaitSending(notice) {
  const response = await fetch(notice.dataset.sending, { headers: { "X-Polling": "1" } }).catch(() => null);
  if (response?.redirected) return;
  if (response?.ok && (await response.json())) for (const text of notice.children) text.hidden = !text.hidden;
  else setTimeout(awaitSending, 1000, notice);
}

// By the time that was left, since this machine's clock may be wrong.
function countDown(time) {
  const deadline = Date.now() + Number(time.dataset.left);
  setInterval(() => {
    const seconds = Math.ceil((deadline - Date.now()) / 1000);
    const [hours, minutes] = [Math.floor(seconds / 3600), Math.floor(seconds / 60) % 60];
    const words = hours ? `${hours} h ${minutes} min` : minutes ? `${minutes} min` : `${seconds} s`;
    if (hours < 48) time.textContent = seconds > 0 ? words : "overdue";
    time.classList.toggle("soon", seconds < 1800);
    document.getElementById("overdue").hidden = seconds > 0;
  }, 1000);
}

// Only while somebody is at work, so that a page left open frees its card.
function keepClaim(address) {
  let isActive = false;
  for (const type of ["keydown", "pointermove", "scroll"]) addEventListener(type, () => (isActive = true));
  setInterval(async () => {
    if (!isActive) return;
    isActive = false;
    const body = new URLSearchParams({ csrf: document.querySelector("[name=csrf]").value });
    const response = await fetch(address, { method: "POST", body }).catch(() => null);
    document.getElementById("lost").hidden = !response || response.status === 204;
  }, 30_000);
}

function assistEditor(condition) {
  if (condition.dataset.cursor) {
    const place = [...condition.value].slice(0, Number(condition.dataset.cursor)).join("").length;
    condition.focus();
    condition.setSelectionRange(place, place);
  }
  for (const word of all("[data-word]")) {
    word.addEventListener("click", () => {
      if (condition.matches(":disabled")) return;
      condition.setRangeText(`${word.dataset.word} `, condition.selectionStart, condition.selectionEnd, "end");
      condition.focus();
    });
  }
}

addEventListener("keydown", press);
// Going back must show the filters of the list, and not those that were chosen to leave it.
addEventListener("pageshow", () => all(".filters[autocomplete]").forEach((form) => form.reset()));
addEventListener("DOMContentLoaded", () => {
  document.getElementById("theme").addEventListener("click", switchTheme);
  for (const choice of all(".filters:not([method]) select")) choice.addEventListener("change", () => choice.form.submit());
  const [live] = all("[data-live]");
  const [claim] = all("[data-renew]");
  all("#when").forEach(assistEditor);
  if (live) keepLive(Number(live.dataset.live || 3));
  if (claim) keepClaim(claim.dataset.renew);
  all("[data-sending]").forEach(awaitSending);
  all("#due time").forEach(countDown);
  // A table that scrolls sideways must be within reach of the keyboard.
  for (const part of all(".scroll")) part.tabIndex = 0;
});
