// Conveniences only: every page works without this file, and no payload is ever parsed here.

function showLocalTimes() {
  const format = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "medium" });
  for (const time of document.querySelectorAll("time[datetime]")) {
    time.title = time.textContent;
    time.textContent = format.format(new Date(time.dateTime));
  }
}

// Hands each reply's text to `handle`, until that returns true.
function poll(url, handle) {
  let pause = 400;
  async function check() {
    pause = Math.min(pause * 1.3, 3000);
    try {
      const reply = document.hidden ? null : await fetch(url, { redirect: "error" });
      if (reply?.ok && handle(await reply.text())) return;
    } catch {
      // The server may be restarting.
    }
    setTimeout(check, pause);
  }
  setTimeout(check, pause);
}

function isChanged(input) {
  if (input.matches("select")) return input.selectedIndex !== Math.max([...input.options].findIndex((o) => o.defaultSelected), 0);
  return input.type === "checkbox" ? input.checked !== input.defaultChecked : input.value !== input.defaultValue;
}

// `data-unsent` marks a page that the server has filled in again with what was typed.
function hasUnsentText() {
  const inputs = document.querySelectorAll(".sk-page :is(input:not([type=hidden]), select, textarea)");
  return Boolean(document.querySelector("[data-unsent]")) || [...inputs].some(isChanged);
}

// Once `data-watch` differs from `data-seen`, reloads the page or reveals the element.
function watch(element) {
  poll(element.dataset.watch, (text) => {
    if (text === element.dataset.seen) return false;
    if ("reload" in element.dataset && !hasUnsentText()) location.replace(element.querySelector("a").href);
    else element.hidden = false;
    return true;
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

// Sending it would only end in a refusal, after a long wait.
function refuseLargeFiles(input) {
  input.addEventListener("change", () => {
    input.setCustomValidity(input.files[0]?.size > input.dataset.maxBytes ? input.dataset.tooLarge : "");
    input.reportValidity();
  });
}

// Signing in, in another tab, changes the token.
function sendLatestToken(form) {
  form.addEventListener("submit", () => {
    const cookie = document.cookie.split("; ").find((each) => each.startsWith(`${form.dataset.tokenCookie}=`));
    if (cookie) form.querySelector("[name=csrfmiddlewaretoken]").value = cookie.split("=")[1];
  });
}

function openLinkedDetails() {
  const target = document.getElementById(location.hash.slice(1));
  if (target instanceof HTMLDetailsElement) target.open = true;
}

// The admin's theme has its own switch.
if ("followsSystemTheme" in document.documentElement.dataset) {
  document.documentElement.classList.toggle("dark", matchMedia("(prefers-color-scheme: dark)").matches);
}

window.addEventListener("hashchange", openLinkedDetails);

document.addEventListener("DOMContentLoaded", () => {
  openLinkedDetails();
  document.querySelectorAll("[data-confirm]").forEach(askBeforeSubmit);
  document.querySelectorAll("[data-max-bytes]").forEach(refuseLargeFiles);
  document.querySelectorAll("[data-token-cookie]").forEach(sendLatestToken);
  showLocalTimes();
  document.querySelectorAll("[data-watch]").forEach(watch);
  document.querySelectorAll("[data-copy]").forEach(copyOnClick);
});
