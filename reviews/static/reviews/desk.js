// The live parts of the inbox and of a review's page. keys.js, which is loaded next, has the keyboard.

const $ = (selector) => document.querySelector(selector);
const rows = [...document.querySelectorAll("[data-queue] [data-id]")];

// These links post the page's form if it holds anything, so that the next page shows it again.
for (const link of document.querySelectorAll("a[data-show]")) {
  link.addEventListener("click", (event) => {
    if (!hasUnsentText()) return;
    event.preventDefault();
    $("#show").value = link.dataset.show;
    $("#show").click();
  });
}

// Any other way to leave or reload the page would lose it, so the browser asks first.
if ($("#decision")) {
  let isSending = false;
  $("#decision").addEventListener("submit", (event) => (isSending = event.submitter?.formMethod !== "dialog"));
  addEventListener("beforeunload", (event) => isSending || !hasUnsentText() || event.preventDefault());
}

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
    const { initial } = input.dataset;
    const before = isMenu ? ([...input.options].find((option) => option.value === initial)?.text ?? "") : initial;
    const after = isMenu ? input.selectedOptions[0].text : input.value;
    delete field.dataset.was;
    if (before === after) continue;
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
  showEdits($("[data-editor]"));
  $("[data-editor] .sk-field :is(input, select, textarea)").focus();
}

$('.sk-page [aria-invalid="true"]')?.focus();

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
