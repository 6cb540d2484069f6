// The console's pages. `show` gets `{main, api, me, query, signal}`, and the named groups of its `path`.

import { showJobs } from "./job-list.js";
import { showJob } from "./job/page.js";
import { showNewJob } from "./new-job/page.js";
import { showPool } from "./pool.js";

/** `menu` is the page's link in the header. `byLink` says that a read-only link may open it, with no `me`. */
export const ROUTES = [
  { path: /^\/(jobs)?$/, show: showJobs, menu: ["#/", "Jobs"] },
  { path: /^\/new$/, show: showNewJob, menu: ["#/new", "New job"] },
  { path: /^\/jobs\/(?<id>[0-9a-f]{32})\/?$/, show: showJob, byLink: true },
  { path: /^\/pool$/, show: showPool, menu: ["#/pool", "Pool"] },
];
