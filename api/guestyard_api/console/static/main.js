// Chooses the page from the address. A page runs until its signal aborts, which the next page does.

import { Api } from "./api.js";
import { fill, h, setTitle } from "./dom.js";
import { showJobs } from "./job-list.js";
import { showJob } from "./job/page.js";
import { persist } from "./live.js";
import { showNewJob } from "./new-job.js";
import { showPool } from "./pool.js";
import { forgetLogin, savedLogin } from "./session.js";
import { showSignIn } from "./sign-in.js";
import { badge, empty } from "./widgets.js";

const JOB_PATH = /^\/jobs\/([0-9a-f]{32})\/?$/;
const PAGES = new Map([["/", showJobs], ["/jobs", showJobs], ["/new", showNewJob], ["/pool", showPool]]);

const main = document.querySelector("main");
const nav = document.querySelector("nav");
let current = new AbortController();

function showNavigation(me, show) {
  const link = (href, page, text) => h("a", { href, "aria-current": page === show && "page" }, text);
  fill(
    nav,
    link("#/", showJobs, "Jobs"),
    link("#/new", showNewJob, "New job"),
    link("#/pool", showPool, "Pool"),
    h("span.owner", me.owner, me.admin && me.owner !== "admin" && " (admin)"),
    h("button.plain", { onclick: signOut }, "Sign out"),
  );
}

function signOut() {
  forgetLogin();
  route();
}

function showProblem(heading, detail) {
  setTitle(heading);
  fill(main, empty(heading, h("p", detail), h("a", { href: "#/" }, "Go to the jobs")));
}

async function openByLink(page) {
  fill(nav, h("span.owner", badge("quiet", "Read-only link")));
  await showJob({ ...page, api: new Api({ view: page.query.get("view") }) });
}

async function openByKey(page, show) {
  const login = savedLogin();
  if (!login) return askForKey();
  const api = new Api(login);
  try {
    const me = await persist(() => api.get("me"), page.signal);
    showNavigation(me, show);
    await show({ ...page, api, me });
  } catch (error) {
    if (error.status !== 401) throw error;
    current.abort();
    forgetLogin();
    askForKey("Guestyard no longer knows your key.");
  }
}

function askForKey(notice) {
  fill(nav);
  showSignIn(main, route, notice);
}

async function route() {
  current.abort();
  const controller = new AbortController();
  current = controller;
  const [path, search] = (location.hash.slice(1) || "/").split("?");
  const page = { main, id: path.match(JOB_PATH)?.[1], query: new URLSearchParams(search), signal: controller.signal };
  const show = page.id ? showJob : PAGES.get(path);
  fill(main).focus();
  try {
    if (!show) showProblem("There is no such page", "Check that the address is complete.");
    else await (page.id && page.query.get("view") ? openByLink(page) : openByKey(page, show));
  } catch (error) {
    if (controller.signal.aborted) return;
    controller.abort();
    showProblem("This page cannot be shown", error.message);
    if (!nav.hasChildNodes()) fill(nav, h("span.owner"), h("button.plain", { onclick: signOut }, "Sign out"));
  }
}

addEventListener("hashchange", route);
route();
