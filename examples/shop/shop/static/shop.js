// Posts forms without leaving the page. The server answers with parts of the page, which replace those with their ids.

const TRIES = 3;
const notice = document.getElementById("notice");
const shown = new Map();
let clicks = Promise.resolve();
let released = Promise.resolve();

const pause = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));

// One request for the cart at a time, so that an older cart never replaces a newer one.
function inTurn(task) {
  clicks = clicks.then(task);
  return clicks;
}

async function show(html) {
  await released;
  const focused = document.activeElement.id;
  for (const part of new DOMParser().parseFromString(html, "text/html").querySelectorAll("body > [id]")) {
    if (shown.get(part.id) !== part.innerHTML) {
      shown.set(part.id, part.innerHTML);
      document.getElementById(part.id).replaceChildren(...part.childNodes);
    }
  }
  document.getElementById(focused)?.focus({ preventScroll: true });
}

// A request that gets no answer counts as a 503.
async function ask(url, options) {
  try {
    const reply = await fetch(url, options);
    return { status: reply.status, text: await reply.text() };
  } catch {
    return { status: 503, text: "The shop is not answering. Please try again in a moment." };
  }
}

async function post(url, body) {
  // Every try has the same key, so the click counts once.
  const options = { method: "POST", body, headers: { "Idempotency-Key": crypto.randomUUID() } };
  let reply = await ask(url, options);
  for (let tries = 1; reply.status === 503 && tries < TRIES; tries++) {
    await pause(500);
    reply = await ask(url, options);
  }
  notice.textContent = reply.status === 200 ? "" : reply.text;
  if (reply.status === 200) await show(reply.text);
}

async function refresh(url) {
  const reply = await ask(url);
  if (reply.status === 200) await show(reply.text);
  if (reply.status === 401) notice.textContent = reply.text;
}

async function everySecond(task) {
  for (;;) {
    if (!document.hidden) await task();
    await pause(1000);
  }
}

document.addEventListener("submit", (event) => {
  const form = event.target;
  if (form.matches(".pay")) return;
  event.preventDefault();
  const body = new URLSearchParams(new FormData(form));
  inTurn(() => post(form.action, body));
});

document.addEventListener("change", (event) => {
  if (event.target.matches("#cart select")) event.target.form.requestSubmit();
});

// A button that is replaced while it is pressed would lose its click.
document.addEventListener("pointerdown", (event) => {
  if (!event.target.matches("button")) return;
  const lifted = new Promise((resolve) => document.addEventListener("click", resolve, { once: true }));
  released = Promise.race([lifted, pause(1000)]).then(() => pause(0));
});

everySecond(() => inTurn(() => refresh("/cart")));
everySecond(() => refresh("/panel"));
