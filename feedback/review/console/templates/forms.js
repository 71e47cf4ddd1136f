// Forms: none is sent twice or unasked, and what was typed for a verdict outlasts a refusal or a sign-in.

const BOUNCE = 500;
let lastPress = null;

function guardSending(event) {
  const { target: form, submitter: button } = event;
  if (form.method !== "post") return;
  if (root.dataset.sent) return event.preventDefault();
  if (button?.name === "is_fraud" && !button.dataset.confirm) {
    // The second half of a double click, or a key that bounces, must not decide the next case unseen.
    const isBounce = Date.now() - sessionStorage.decidedAt < BOUNCE || lastPress?.detail > 1;
    document.getElementById("bounced").hidden = !isBounce;
    if (isBounce) return event.preventDefault();
    sessionStorage.decidedAt = Date.now();
  }
  const question = button?.dataset.confirm?.replace("{count}", all("[name=case_ids]:checked").length);
  if (question && !confirm(question)) return event.preventDefault();
  if (button?.hasAttribute("formaction")) sessionStorage.removeItem("draft");
  root.dataset.sent = "yes";
  // The answer may never come, or be a download.
  setTimeout(() => delete root.dataset.sent, 10_000);
}

// One draft at a time, in this tab only.
function keepDraft(page) {
  const fields = all("#verdict :is([name=note], [name=fraud_type])");
  const draft = JSON.parse(sessionStorage.draft ?? "null");
  if (draft?.of === page.dataset.case) {
    for (const field of fields) field.value = draft[field.name];
    document.getElementById("restored").hidden = false;
    all("details:has(#verdict)").forEach((details) => (details.open = true));
  }
  for (const field of fields) {
    field.addEventListener("input", () => {
      const typed = Object.fromEntries(fields.map((one) => [one.name, one.value]));
      sessionStorage.draft = JSON.stringify({ of: page.dataset.case, ...typed });
    });
  }
}

function forgetSavedDraft(notice) {
  if (JSON.parse(sessionStorage.draft ?? "null")?.of.endsWith(` ${notice.dataset.saved}`)) sessionStorage.removeItem("draft");
}

addEventListener("click", (event) => (lastPress = event), true);
addEventListener("submit", guardSending);
addEventListener("pageshow", () => delete root.dataset.sent);
addEventListener("DOMContentLoaded", () => {
  all("[data-saved]").forEach(forgetSavedDraft);
  all("[data-case]").forEach(keepDraft);
  all("form[action='/logout']").forEach((form) => form.addEventListener("submit", () => sessionStorage.clear()));
  document.getElementById("all")?.addEventListener("change", ({ target }) => {
    for (const box of all("[name=case_ids]")) box.checked = target.checked;
  });
});
