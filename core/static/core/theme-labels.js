// Unfold's icon-only controls have no names, and its scrolling areas cannot be reached by keyboard.

document.addEventListener("DOMContentLoaded", () => {
  const name = (selector, label) => {
    for (const element of document.querySelectorAll(selector)) {
      if (!element.ariaLabel) element.ariaLabel = label;
    }
  };
  name("input.action-select", "Select this row");
  name("#action-toggle", "Select all rows");
  name("#searchbar", "Search");
  for (const icon of document.querySelectorAll(".sk-page .material-symbols-outlined, nav .material-symbols-outlined")) {
    if (icon.parentElement.matches("a") && icon.parentElement.children.length > 1) icon.ariaHidden = "true";
  }
});
