// What surrounds every page: the dam's name, the menu, the clock and the notices.

import { when } from "./clock.js";
import { fill, h } from "./dom.js";
import { link, route } from "./route.js";
import { now, twin } from "./twin.js";

/** Draw the header and the notices. `menu` maps pages to their titles. */
export function drawShell(menu) {
  const { state, me, lostSince } = twin;
  const current = (page) => page === route().page && "page";
  const item = ([page, title]) =>
    h("a", { href: link(page), "aria-current": current(page) }, title);
  document.title = `${lostSince ? "NO CONNECTION · " : ""}${state.name} · damtwin`;
  document.body.classList.toggle("lost", Boolean(lostSince));
  fill(
    document.getElementById("header"),
    h(
      "a.brand",
      { href: link("overview") },
      h("img", { src: "static/icon.svg", alt: "" }),
      state.name,
    ),
    h("nav", Object.entries(menu).map(item)),
    h("span.clock", h("b", lostSince ? "✕ Offline" : "● Live"), when(now())),
    h("span.user", me.name, h("small", me.role)),
  );
  fill(
    document.getElementById("banners"),
    lostSince && lost(lostSince),
    state.simulated && simulated(),
  );
}

function lost(since) {
  const text = `Nothing has arrived since ${when(since, true)}. What you see is out of date. Trying again…`;
  return h("p.banner.offline", { role: "alert" }, h("b", "✕ Connection lost"), text);
}

const simulated = () =>
  h("p.banner.simulated", h("b", "Simulated data"), "These readings come from no real dam.");
