// Every page works without this. It adds the keys, live updates, the lease's renewal, the editor's cursor and the theme.
"use strict";

const root = document.documentElement;
const all = (selector) => [...document.querySelectorAll(selector)];
root.dataset.theme = localStorage.theme ?? "";

function switchTheme() {
  const isDark = root.dataset.theme ? root.dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  localStorage.theme = root.dataset.theme = isDark ? "light" : "dark";
}

function press(event) {
  const field = event.target.closest("input, textarea, select");
  if (field) {
    const isDone = event.key === "Escape" || (event.key === "Enter" && field.matches("#verdict input"));
    if (isDone) field.blur();
    return;
  }
  if (!root.dataset.keys || event.repeat || event.ctrlKey || event.metaKey || event.altKey) return;
  const target = all("[data-key]").find((one) => one.dataset.key === event.key.toLowerCase() && one.checkVisibility());
  if (!target) return;
  event.preventDefault();
  if (target.matches("input, textarea")) target.focus();
  else target.click();
}

// A key that bounces must not decide a second time, nor the next case unseen.
function restKeys(milliseconds) {
  delete root.dataset.keys;
  setTimeout(() => (root.dataset.keys = "on"), milliseconds);
}

async function keepLive(seconds) {
  setTimeout(keepLive, seconds * 1000, seconds);
  const isInUse = (part) => part.contains(document.activeElement) || (!getSelection().isCollapsed && getSelection().containsNode(part, true));
  if (document.hidden || !root.dataset.keys) return;
  const response = await fetch(location.href, { headers: { "X-Polling": "1" } }).catch(() => null);
  document.getElementById("offline").hidden = Boolean(response?.ok);
  if (response?.redirected) return location.reload();
  if (!response?.ok) return;
  const fresh = new DOMParser().parseFromString(await response.text(), "text/html");
  for (const part of all("[data-live]")) {
    const next = fresh.getElementById(part.id);
    if (!isInUse(part) && next.innerHTML !== part.innerHTML) part.replaceWith(next);
  }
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
addEventListener("submit", () => restKeys(3000));
addEventListener("DOMContentLoaded", () => {
  document.getElementById("theme").addEventListener("click", switchTheme);
  for (const choice of all(".filters:not([method]) select")) choice.addEventListener("change", () => choice.form.submit());
  const [live] = all("[data-live]");
  const [claim] = all("[data-renew]");
  all("#when").forEach(assistEditor);
  if (live) keepLive(Number(live.dataset.live || 3));
  if (claim) keepClaim(claim.dataset.renew);
  restKeys(300);
});
