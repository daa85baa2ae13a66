// Keeps the view up to date, and applies filters as they are typed. The server writes all HTML: this only
// changes the parts that differ, so that focus, scrolling and typed text stay as they are.

const REFRESH_MS = 2000;
const TYPING_MS = 150;
const PATIENCE_MS = 30000;

const view = document.getElementById("view");
const notice = document.getElementById("notice");
const live = document.getElementById("live");

let newest = 0; // the number of the last request: an older one's answer is dropped
let inFlight = 0;
let shownAt = Date.now();
let typing;

function keyOf(node) {
  return `${node.nodeName} ${node.id || node.dataset?.key || ""}`;
}

function morph(old, fresh) {
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (old.data !== fresh.data) old.data = fresh.data;
    return;
  }
  if (old.isEqualNode(fresh) || (old === document.activeElement && old.matches("input, select"))) return;
  for (const { name } of [...old.attributes]) {
    if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  morphChildren(old, fresh);
}

function morphChildren(old, fresh) {
  const spare = Map.groupBy(old.childNodes, keyOf);
  const wanted = [...fresh.childNodes].map((child) => {
    const match = spare.get(keyOf(child))?.shift();
    if (match) morph(match, child);
    return match ?? child;
  });
  for (const unused of [...spare.values()].flat()) unused.remove();
  // Moving a node would take the focus from it, so the others are moved around it.
  let next = old.firstChild;
  for (const child of wanted) {
    if (child === next || child.contains(document.activeElement)) next = child.nextSibling;
    else old.insertBefore(child, next);
  }
}

function tell(text, { isStale }) {
  if (notice.textContent !== text) notice.textContent = text;
  view.classList.toggle("stale", isStale);
}

async function load(headers) {
  const number = ++newest;
  inFlight++;
  try {
    const reply = await fetch(location.origin + location.pathname + location.search, {
      headers,
      signal: AbortSignal.timeout(PATIENCE_MS),
    });
    const page = new DOMParser().parseFromString(await reply.text(), "text/html");
    if (number !== newest) return;
    const fresh = page.getElementById("view");
    if (!fresh) return tell(`Flower answered with status ${reply.status}.`, { isStale: true });
    const isStale = fresh.dataset.status === "503"; // there are no figures, so the last ones stay
    tell(page.getElementById("notice").textContent, { isStale });
    if (!isStale && fresh.dataset.made !== view.dataset.made) {
      view.dataset.made = fresh.dataset.made;
      shownAt = Date.now();
      morphChildren(view, fresh);
    }
  } catch {
    if (number === newest) tell("Flower cannot be reached. This page will keep trying.", { isStale: true });
  } finally {
    inFlight--;
  }
}

function refresh() {
  const isReading = !getSelection().isCollapsed;
  if (live.checked && !document.hidden && !inFlight && !isReading) load({ "Berth-Refresh": "1" });
}

function showAge() {
  const seconds = Math.round((Date.now() - shownAt) / 1000);
  const age = seconds < 120 ? `${seconds} s` : `${Math.floor(seconds / 60)} min`;
  document.getElementById("age").textContent = seconds < 5 ? "" : `(${age} old)`;
}

function filter(form) {
  const address = new URL(form.action);
  address.search = new URLSearchParams([...new FormData(form)].filter(([, value]) => value));
  history.replaceState(null, "", address);
  load({});
}

view.addEventListener("input", ({ target }) => {
  // A group of the former label means nothing under another.
  if (target.name === "by") target.form.elements.group?.closest("label").remove();
  clearTimeout(typing);
  typing = setTimeout(filter, TYPING_MS, target.form);
});
view.addEventListener("submit", (event) => {
  event.preventDefault();
  filter(event.target);
});
document.addEventListener("keydown", (event) => {
  if (event.key === "/" && !event.ctrlKey && !event.metaKey && !event.target.matches("input[type=search]")) {
    event.preventDefault();
    document.getElementById("search").select();
  }
});
document.addEventListener("visibilitychange", refresh);
setInterval(refresh, REFRESH_MS);
setInterval(showAge, 1000);
