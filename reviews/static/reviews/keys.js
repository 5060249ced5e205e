// The keyboard in the inbox and on a review's page. Keys that are meant as text must never act as shortcuts.

// A shortcut that decides or leaves waits this long. If another key follows, both were text.
const WORD_GAP_MS = 350;
// On a page with no box to take stray text, shortcuts stay off until typing has paused for this long.
const TYPING_PAUSE_MS = 1000;

let isLeaving = false;
let hasSeenTheEnd = !$("[data-end-of-payload]");
let held = null;
let typingUntil = 0;

// A key that was meant for the page before must not land on this one.
setTimeout(() => (document.documentElement.dataset.keysReady = ""), 250);
const isReady = () => "keysReady" in document.documentElement.dataset;
addEventListener("submit", (event) => (isLeaving = event.submitter?.formMethod !== "dialog"));
addEventListener("pageshow", () => (isLeaving = false));
// With unsent text the browser asks first, and the person may stay.
addEventListener("beforeunload", (event) => (isLeaving &&= !event.defaultPrevented));
addEventListener("pointerdown", release);

if (!hasSeenTheEnd) {
  new IntersectionObserver((entries) => (hasSeenTheEnd ||= entries.some((entry) => entry.isIntersecting))).observe(
    $("[data-end-of-payload]"),
  );
}

const scrollOn = () => scrollBy(0, innerHeight * 0.8);

function moveInQueue(step) {
  const current = rows.findIndex((row) => row.contains(document.activeElement));
  rows[Math.max(0, Math.min(current + step, rows.length - 1))].querySelector("a").focus();
}

function click(target) {
  isLeaving ||= target.matches("a");
  target.click();
}

// What a key does on this page, if anything. `waits` marks those that decide or leave the review.
function shortcutFor(key) {
  const target = $(`[data-key="${CSS.escape(key)}"]`);
  const preset = $(`[data-number="${CSS.escape(key)}"]`);
  const reject = $('[data-key="r"]');
  const box = target ?? (key === "e" ? $("#decision :is(input:not([type=hidden]), select, textarea)") : null);
  if (rows.length && "jk".includes(key)) return { run: () => moveInQueue(key === "j" ? 1 : -1) };
  if (rows.length && key === "x") {
    return { run: () => document.activeElement.closest("[data-id]")?.querySelector("input").click() };
  }
  if (box?.matches("input, select, textarea")) return { run: () => box.focus(), opensBox: true };
  if (preset && reject) return { run: () => [preset, reject].forEach(click), waits: true };
  if (key === "a" && target && !hasSeenTheEnd) return { run: scrollOn };
  if (target) return { run: () => click(target), waits: !"jk?bg".includes(key) };
  return "jk".includes(key) ? { run() {} } : null; // The queue ends here.
}

function hold(key) {
  const counts = isReady();
  const timer = setTimeout(() => {
    release();
    // It is looked up again, since a live part of the page may have been replaced meanwhile.
    if (counts && !isLeaving) shortcutFor(key)?.run();
  }, WORD_GAP_MS);
  held = { key, timer };
}

// Forgets the key that is waiting, and returns it.
function release() {
  const key = held?.key ?? "";
  clearTimeout(held?.timer);
  held = null;
  return key;
}

function takeAsText(text, event) {
  const box = $('[data-key="c"]');
  if (!box) return void (typingUntil = performance.now() + TYPING_PAUSE_MS);
  event.preventDefault();
  box.focus();
  box.setRangeText(text, box.value.length, box.value.length, "end");
}

function onCharacter(event) {
  const { key } = event;
  const before = release();
  const shortcut = shortcutFor(key);
  if (key === " " && !before && performance.now() > typingUntil) return; // It scrolls, or presses a button.
  if (before || !shortcut || performance.now() < typingUntil) return takeAsText(before + key, event);
  event.preventDefault();
  if (shortcut.opensBox) shortcut.run(); // Even at once, or the text that follows would have nowhere to go.
  else if (shortcut.waits) hold(key);
  else if (isReady()) shortcut.run();
}

addEventListener("keydown", (event) => {
  const isInBox = event.target.matches("input:not([type=checkbox]), textarea, select, [contenteditable]");
  const isCommand = event.ctrlKey || event.metaKey || event.altKey;
  if (isInBox && event.key === "Escape") event.target.blur();
  if (event.repeat || event.isComposing || event.key === "Shift" || isLeaving) return;
  if (event.key?.length === 1 && !isInBox && !isCommand) {
    if (event.key === "?" || !$("#keys")?.matches(":popover-open")) onCharacter(event);
    return;
  }
  release();
  if (event.key !== "Enter") return;
  if (event.target.dataset.enter) {
    event.preventDefault();
    document.getElementById(event.target.dataset.enter).click();
  } else if ((event.ctrlKey || event.metaKey) && isReady() && event.target.closest("#decision")) {
    // Only from the fields of an edit or an answer: in the reason box it could as well mean "reject".
    if (hasSeenTheEnd) $("[data-approve]").click();
    else scrollOn();
  }
});
