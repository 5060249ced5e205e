// The keyboard and the live parts of the inbox and of a review's page.

const $ = (selector) => document.querySelector(selector);
const rows = [...document.querySelectorAll("[data-queue] [data-id]")];
let isLeaving = false;
let hasSeenTheEnd = !$("[data-end-of-payload]");

// A key that was meant for the page before must not land on this one.
setTimeout(() => (document.documentElement.dataset.keysReady = ""), 250);
addEventListener("submit", (event) => (isLeaving = event.submitter?.formMethod !== "dialog"));
addEventListener("pageshow", () => (isLeaving = false));

if (!hasSeenTheEnd) {
  new IntersectionObserver((entries) => (hasSeenTheEnd ||= entries.some((entry) => entry.isIntersecting))).observe(
    $("[data-end-of-payload]"),
  );
}

function moveInQueue(step) {
  const current = rows.findIndex((row) => row.contains(document.activeElement));
  rows[Math.max(0, Math.min(current + step, rows.length - 1))].querySelector("a").focus();
}

function press(key) {
  const target = $(`[data-key="${CSS.escape(key)}"]`);
  const preset = $(`[data-number="${CSS.escape(key)}"]`);
  if (rows.length && (key === "j" || key === "k")) moveInQueue(key === "j" ? 1 : -1);
  else if (key === "x") document.activeElement.closest("[data-id]")?.querySelector("input").click();
  else if (key === "a" && target && !hasSeenTheEnd) scrollBy(0, innerHeight * 0.8);
  else if (key === "e" && !target) $("#decision :is(input:not([type=hidden]), select, textarea)")?.focus();
  else if (preset && $('[data-key="r"]')) {
    preset.click();
    $('[data-key="r"]').click();
  } else if (target?.matches("input, textarea")) target.focus();
  else if (target) target.click();
  else return false;
  return true;
}

addEventListener("keydown", (event) => {
  const isTyping = event.target.matches("input:not([type=checkbox]), textarea, select, [contenteditable]");
  if (isTyping && event.key === "Escape") event.target.blur();
  if (event.repeat || event.isComposing || isLeaving || !("keysReady" in document.documentElement.dataset)) return;
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) {
    // Only from the fields of an edit or an answer: in the reason box it could as well mean "reject".
    if (!event.target.closest("#decision")) return;
    if (hasSeenTheEnd) $("[data-approve]").click();
    else scrollBy(0, innerHeight * 0.8);
  } else if (!isTyping && !event.ctrlKey && !event.metaKey && !event.altKey) {
    const isHelpOpen = $("#keys")?.matches(":popover-open");
    if ((!isHelpOpen || event.key === "?") && press(event.key)) event.preventDefault();
  }
});

for (const chip of document.querySelectorAll("[data-reason]")) {
  chip.addEventListener("click", () => {
    $("#reason").value = `${$("#reason").value} ${chip.dataset.reason}`.trim();
  });
}

$("[data-select-all]")?.addEventListener("click", () => {
  for (const row of rows) row.querySelector("input").checked = !row.classList.contains("sk-gone");
});

function showEdits(form) {
  const element = (tag, text) => Object.assign(document.createElement(tag), { textContent: text });
  const short = (text) => (text.length > 120 ? `${text.slice(0, 120)}…` : text || "empty");
  const items = [];
  for (const input of form.querySelectorAll(".sk-field :is(input, select, textarea)")) {
    const field = input.closest(".sk-field");
    const isMenu = input.matches("select");
    const before = isMenu ? (input.querySelector("[selected]")?.text ?? "") : input.defaultValue;
    const after = isMenu ? input.selectedOptions[0].text : input.value;
    delete field.dataset.was;
    if (before.replace(/\r\n?/g, "\n") === after) continue;
    field.dataset.was = before.length > 80 ? "Changed" : `Was ${short(before)}`;
    const item = element("li", "");
    item.append(element("code", input.labels[0].textContent), element("del", short(before)), "→", element("ins", short(after)));
    items.push(item);
  }
  $("[data-edits] ul").replaceChildren(...items);
  $("[data-edits]").hidden = !items.length;
}

if ($("[data-editor]")) {
  $("[data-editor]").addEventListener("input", ({ currentTarget }) => showEdits(currentTarget));
  $("[data-editor] .sk-field :is(input, select, textarea)").focus();
}

// Rows never move under the reader: settled ones fade where they are, and new ones wait behind a link.
if ($("[data-inbox]")) {
  poll($("[data-inbox]").dataset.inbox, (text) => {
    const ids = new Set(JSON.parse(text).ids);
    if (!rows.length && ids.size && !document.activeElement.matches("input, select")) return location.reload() ?? true;
    const isLastPage = ids.size < 50;
    for (const row of rows) row.classList.toggle("sk-gone", !ids.delete(row.dataset.id) && isLastPage);
    $("[data-inbox]").hidden = !ids.size;
  });
}

if ($("[data-refresh] [data-moving]")) {
  let shown;
  poll($("[data-refresh]").dataset.refresh, (html) => {
    const withoutToken = html.replace(/value="\w+"/, "");
    if (withoutToken !== shown) $("[data-refresh]").innerHTML = html;
    shown = withoutToken;
    return !$("[data-moving]");
  });
}
