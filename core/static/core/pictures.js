// Blurring pictures until they are clicked. Each browser remembers the choice.

function setBlurring(isOn) {
  document.documentElement.classList.toggle("sk-blurring", isOn);
  for (const box of document.querySelectorAll("[data-blur] input")) box.checked = box.defaultChecked = isOn;
  for (const picture of document.querySelectorAll(".sk-picture")) {
    picture.classList.remove("sk-revealed");
    picture.tabIndex = isOn ? 0 : -1;
  }
}

// Before the page is drawn, so that no picture shows even for a moment.
setBlurring(localStorage.getItem("secondkey.blur") === "true");

document.addEventListener("DOMContentLoaded", () => {
  setBlurring(localStorage.getItem("secondkey.blur") === "true");
  for (const label of document.querySelectorAll("[data-blur]")) {
    label.hidden = false;
    label.addEventListener("change", (event) => {
      localStorage.setItem("secondkey.blur", event.target.checked);
      setBlurring(event.target.checked);
    });
  }
  for (const picture of document.querySelectorAll(".sk-picture")) {
    const toggle = () => picture.classList.toggle("sk-revealed");
    picture.addEventListener("click", toggle);
    picture.addEventListener("keydown", (event) => event.key === "Enter" && toggle());
  }
});
