// Chooses the page from the address. A page runs until its signal aborts, which the next page does.

import { Api } from "./api.js";
import { fill, h, setTitle } from "./dom.js";
import { persist, setOffline } from "./live.js";
import { ROUTES } from "./routes.js";
import { forgetLogin, onLoginChange, savedLogin, signOut } from "./session.js";
import { showSignIn } from "./sign-in.js";
import { badge } from "./widgets.js";

const main = document.querySelector("main");
const nav = document.querySelector("nav");
let current = new AbortController();

const account = (...name) => h("div.account", h("span.owner", name), h("button.plain", { onclick: signOut }, "Sign out"));

function showNavigation(me, chosen) {
  const link = (each) => h("a", { href: each.menu[0], "aria-current": each === chosen && "page" }, each.menu[1]);
  fill(
    nav,
    h("div.menu", ROUTES.filter((each) => each.menu).map(link)),
    account(me.owner, me.admin && me.owner !== "admin" && " (admin)"),
  );
}

function showProblem(heading, detail) {
  setTitle(heading);
  fill(main, h("div.empty", h("h1", heading), h("p", detail), h("a", { href: "#/" }, "Go to the jobs")));
}

async function openByLink(page, chosen) {
  fill(nav, h("div.account", badge("quiet", "Read-only link")));
  await chosen.show({ ...page, api: new Api({ view: page.query.get("view") }, page.signal) });
}

async function openByKey(page, chosen) {
  const login = savedLogin();
  if (!login) return askForKey();
  const api = new Api(login, page.signal);
  if (!nav.querySelector(".menu")) fill(nav);
  try {
    const me = await persist(() => api.get("me"), page.signal);
    showNavigation(me, chosen);
    await chosen.show({ ...page, api, me });
  } catch (error) {
    if (error.status !== 401) throw error;
    current.abort();
    forgetLogin(login);
    askForKey("Guestyard no longer knows your key.");
  }
}

function askForKey(notice) {
  fill(nav);
  showSignIn(main, notice);
}

async function route() {
  current.abort();
  const controller = new AbortController();
  current = controller;
  const [, path, search] = location.hash.match(/^#?([^?]*)(.*)/);
  const chosen = ROUTES.find((each) => each.path.test(path || "/"));
  const page = { ...chosen?.path.exec(path)?.groups, main, query: new URLSearchParams(search), signal: controller.signal };
  setOffline(false);
  fill(main).focus();
  try {
    if (!chosen) showProblem("There is no such page", "Check that the address is complete.");
    else await (chosen.byLink && page.query.get("view") ? openByLink : openByKey)(page, chosen);
  } catch (error) {
    if (controller.signal.aborted) return;
    controller.abort();
    showProblem("This page cannot be shown", error.message);
    if (!nav.hasChildNodes()) fill(nav, account());
  }
}

addEventListener("hashchange", route);
onLoginChange(() => {
  fill(nav);
  route();
});
route();
