// Starts the viewer, and shows the page that the address names.

import { getNow } from "./api.js";
import { preload } from "./charts/plotly.js";
import { card, h, hint, problem } from "./dom.js";
import { closeDialogs } from "./forms.js";
import { alarmList } from "./pages/alarms.js";
import { audit } from "./pages/audit.js";
import { models } from "./pages/models.js";
import { overview } from "./pages/overview.js";
import { profiles } from "./pages/profiles.js";
import { round } from "./pages/round.js";
import { sensorPage } from "./pages/sensor.js";
import { sensorList } from "./pages/sensors.js";
import { uploading } from "./pages/upload.js";
import { whatif } from "./pages/whatif.js";
import { showPast } from "./past.js";
import { route } from "./route.js";
import { drawShell, tokenForm } from "./shell.js";
import { connect, may, mayChange, travel, twin, watch } from "./twin.js";

/** Those with a title are in the menu. `offered` says to whom, if not to all. */
const PAGES = {
  overview: { title: "Overview", show: overview },
  alarms: { title: "Alarms", show: alarmList },
  sensors: { title: "Sensors", show: sensorList },
  sensor: { show: sensorPage },
  profiles: { title: "Profiles", show: profiles },
  whatif: { title: "What-if", show: whatif, offered: () => may("engineer") && twin.state.model },
  models: { title: "Models", show: models },
  round: { title: "Round", show: round, offered: () => mayChange("operate") },
  upload: { title: "Upload", show: uploading, offered: () => mayChange("send") },
  audit: { title: "Audit", show: audit, offered: () => may("audit") },
};

const RETRY_MS = 3000;
const PRELOAD_MS = 3000;
const main = document.getElementById("page");
let visit = new AbortController();

const isOffered = (page) => !page.offered || page.offered();

function menu() {
  const offered = Object.entries(PAGES).filter(([, page]) => page.title && isOffered(page));
  return Object.fromEntries(offered.map(([name, page]) => [name, page.title]));
}

async function navigate() {
  visit.abort();
  closeDialogs();
  const { signal } = (visit = new AbortController());
  await travel();
  if (signal.aborted) return;
  if (twin.error) return main.replaceChildren(failure(twin.error));
  const page = Object.hasOwn(PAGES, route().page) && PAGES[route().page];
  watch(signal, () => drawShell(menu()));
  showPast(signal);
  const absent = () =>
    card("No such page", hint("It does not exist, or your role may not use it here."));
  main.replaceChildren(page && isOffered(page) ? page.show(signal) : absent());
  scrollTo(0, 0);
}

/** Return why nothing can be shown. If the server is away, try again. */
function failure(error) {
  const retry = !(error.status < 500) && setTimeout(navigate, RETRY_MS);
  visit.signal.addEventListener("abort", () => clearTimeout(retry));
  if (twin.state) watch(visit.signal, () => drawShell(menu()));
  return card(
    "This view cannot be shown",
    problem(error),
    h("a", { href: "#/" }, "Go to the overview"),
  );
}

function signIn(error) {
  const remedy = hint("Open the link that you were given, or paste your token.");
  main.replaceChildren(
    h("div.narrow", card("Sign in", error.status === 401 ? remedy : problem(error), tokenForm())),
  );
}

try {
  twin.me = await getNow("me");
  if (!may("read")) throw new Error(`The role ${twin.me.role} may only send readings.`);
  addEventListener("hashchange", navigate);
  connect();
  navigate().then(() => setTimeout(preload, PRELOAD_MS));
} catch (error) {
  signIn(error);
}
