// Conveniences only: every page works without this file, and no payload is ever parsed here.

function showLocalTimes() {
  const format = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "medium" });
  for (const time of document.querySelectorAll("time[datetime]")) {
    time.title = time.textContent;
    time.textContent = format.format(new Date(time.dateTime));
  }
}

// Polls `data-watch` until it differs from `data-seen`, then reloads or reveals the element.
function watch(element) {
  let pause = 400;
  async function check() {
    pause = Math.min(pause * 1.3, 3000);
    try {
      const reply = document.hidden ? null : await fetch(element.dataset.watch, { redirect: "error" });
      if (reply?.ok && (await reply.text()) !== element.dataset.seen) {
        if ("reload" in element.dataset) location.replace(element.querySelector("a").href);
        else element.hidden = false;
        return;
      }
    } catch {
      // The server may be restarting.
    }
    setTimeout(check, pause);
  }
  setTimeout(check, pause);
}

function markEdits(form) {
  form.addEventListener("input", ({ target }) => {
    const before = target.defaultValue ?? target.querySelector("[selected]").value;
    const field = target.closest(".sk-field");
    if (target.value === before) delete field.dataset.was;
    else field.dataset.was = before.length > 80 ? "Changed" : `Was ${before || "empty"}`;
  });
}

function copyOnClick(button) {
  button.addEventListener("click", async () => {
    const text = button.previousElementSibling;
    getSelection().selectAllChildren(text);
    if (!navigator.clipboard) return;
    await navigator.clipboard.writeText(text.textContent);
    button.textContent = "Copied";
  });
}

function askBeforeSubmit(form) {
  form.addEventListener("submit", (event) => confirm(form.dataset.confirm) || event.preventDefault());
}

function openLinkedDetails() {
  const target = document.getElementById(location.hash.slice(1));
  if (target instanceof HTMLDetailsElement) target.open = true;
}

window.addEventListener("hashchange", openLinkedDetails);

document.addEventListener("DOMContentLoaded", () => {
  openLinkedDetails();
  document.querySelectorAll("[data-confirm]").forEach(askBeforeSubmit);
  showLocalTimes();
  document.querySelectorAll("[data-watch]").forEach(watch);
  document.querySelectorAll("[data-editor]").forEach(markEdits);
  document.querySelectorAll("[data-copy]").forEach(copyOnClick);
});
