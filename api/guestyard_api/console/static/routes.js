// The console's pages. `show` gets `{main, api, me, query, signal}`, and the named groups of its `path`.

import { showAgentEditor } from "./agents/editor.js";
import { showAgents } from "./agents/list.js";
import { showAgent } from "./agents/page.js";
import { showJobs } from "./job-list.js";
import { showJob } from "./job/page.js";
import { showNewJob } from "./new-job/page.js";
import { showPool } from "./pool.js";
import { showProjects } from "./projects/list.js";
import { showProject } from "./projects/page.js";

/** `menu` is the page's link in the header. `byLink` says that a read-only link may open it, with no `me`. */
export const ROUTES = [
  { path: /^\/(jobs)?$/, show: showJobs, menu: ["#/", "Jobs"] },
  { path: /^\/new$/, show: showNewJob, menu: ["#/new", "New job"] },
  { path: /^\/jobs\/(?<id>[0-9a-f]{32})\/?$/, show: showJob, byLink: true },
  { path: /^\/projects$/, show: showProjects, menu: ["#/projects", "Projects"] },
  { path: /^\/projects\/(?<name>[a-z0-9-]+)$/, show: showProject },
  { path: /^\/agents$/, show: showAgents, menu: ["#/agents", "Agents"] },
  { path: /^\/new-agent$/, show: showAgentEditor },
  { path: /^\/agents\/(?<name>[a-z0-9][a-z0-9._-]*)$/, show: showAgent },
  { path: /^\/agents\/(?<name>[a-z0-9][a-z0-9._-]*)\/edit$/, show: showAgentEditor },
  { path: /^\/pool$/, show: showPool, menu: ["#/pool", "Pool"] },
];
