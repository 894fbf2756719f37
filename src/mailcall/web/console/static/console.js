// Keeps the parts of a page that are marked `data-live` up to date, while one has `data-poll`.
"use strict";

const PAUSE_MS = 2000;

function replace(part, fresh) {
  const selection = getSelection();
  const isBeingCopied = !selection.isCollapsed && selection.containsNode(part, true);
  if (!fresh || isBeingCopied || part.isEqualNode(fresh)) return;
  const focused = part.contains(document.activeElement) ? document.activeElement : null;
  if (focused && !focused.id) return; // It could not be found again.
  const scrolled = part.querySelector(".scroll")?.scrollLeft;
  part.replaceChildren(...fresh.childNodes);
  part.toggleAttribute("data-poll", fresh.hasAttribute("data-poll"));
  if (scrolled) part.querySelector(".scroll")?.scrollTo(scrolled, 0);
  if (focused) document.getElementById(focused.id)?.focus({ preventScroll: true });
}

async function refresh() {
  const response = await fetch(location.href);
  if (response.redirected) return location.reload(); // The session has ended.
  if (!response.ok) throw new Error(response.statusText);
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  for (const part of document.querySelectorAll("[data-live]")) {
    replace(part, page.getElementById(part.id));
  }
}

async function poll() {
  while (document.querySelector("[data-poll]")) {
    await new Promise((wake) => setTimeout(wake, PAUSE_MS));
    if (document.hidden) continue;
    const reached = await refresh().then(() => true, () => false);
    document.getElementById("stale").hidden = reached;
  }
}

poll();
