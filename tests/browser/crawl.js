// Loads a page in the signed-in browser, and lists each address that it invites: its links, its pictures and
// frames, what it polls, and each GET form with each of its options.
async (url) => {
  const reply = await fetch(url, { headers: { Accept: "text/html,*/*" } });
  const text = await reply.text();
  const isPage = reply.ok && reply.headers.get("Content-Type")?.startsWith("text/html");
  const page = new DOMParser().parseFromString(isPage ? text : "", "text/html");
  const found = [];
  for (const name of ["href", "src", "data-watch", "data-refresh", "data-inbox"]) {
    for (const element of page.querySelectorAll(`body [${name}]`)) found.push(new URL(element.getAttribute(name), reply.url));
  }
  const samples = { date: new Date().toISOString().slice(0, 10), search: "Åsa 100%", text: "Åsa 100%" };
  for (const form of page.querySelectorAll("form")) {
    if ((form.getAttribute("method") ?? "get").toLowerCase() !== "get") continue;
    const send = (name, value, button) => {
      const target = new URL(button?.getAttribute("formaction") ?? form.getAttribute("action") ?? "", reply.url);
      const fields = new URLSearchParams(new FormData(form, button));
      if (name) fields.set(name, value);
      target.search = fields;
      found.push(target);
    };
    send();
    for (const input of form.elements) {
      if (input.type === "submit") send(null, null, input);
      else if (input.options) for (const option of input.options) send(input.name, option.value);
      else if (["checkbox", "radio"].includes(input.type)) send(input.name, input.value);
      else if (input.type in samples) send(input.name, samples[input.type]);
    }
  }
  const own = found.filter((each) => each.origin === location.origin);
  return { status: reply.status, links: [...new Set(own.map((each) => each.pathname + each.search))] };
}
