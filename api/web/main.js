// Starts the viewer, and shows the page that the address names.

import { getNow } from "./api.js";
import { card, h, hint, problem } from "./dom.js";
import { overview } from "./pages/overview.js";
import { route } from "./route.js";
import { drawShell } from "./shell.js";
import { connect, may, travel, twin, watch } from "./twin.js";

const PAGES = {
  overview: { title: "Overview", needs: "read", show: overview },
};

const main = document.getElementById("page");
let visit = new AbortController();

const isOffered = (page) => may(page.needs);

function menu() {
  const offered = Object.entries(PAGES).filter(([, page]) => page.title && isOffered(page));
  return Object.fromEntries(offered.map(([name, page]) => [name, page.title]));
}

async function navigate() {
  visit.abort();
  const { signal } = (visit = new AbortController());
  await travel();
  if (signal.aborted) return;
  if (twin.error)
    return main.replaceChildren(card("This view cannot be shown", problem(twin.error)));
  const page = PAGES[route().page];
  watch(signal, () => drawShell(menu()));
  const absent = () =>
    card("No such page", hint("It does not exist, or your role may not use it."));
  main.replaceChildren(page && isOffered(page) ? page.show(signal) : absent());
  scrollTo(0, 0);
}

function signIn(error) {
  const token = h("input", { name: "token", type: "password", required: true });
  const form = h("form", h("label", "Token", token), h("button.primary", "Sign in"));
  const remedy = hint("Open the link that you were given, or paste your token.");
  main.replaceChildren(
    h("div.narrow", card("Sign in", error.status === 401 ? remedy : problem(error), form)),
  );
}

try {
  twin.me = await getNow("me");
  if (!may("read")) throw new Error(`The role ${twin.me.role} may only send readings.`);
  addEventListener("hashchange", navigate);
  connect();
  navigate();
} catch (error) {
  signIn(error);
}
