// Everything from the server becomes text nodes. The page's policy forbids writing markup.

/** @typedef {Node | string | number} Child */
/** @typedef {{name: string, type: string, filterable?: boolean, [option: string]: unknown}} Field */
/** @typedef {{field: string, text: string, offsets: {start: number, end: number}[]}} Snippet */
/** @typedef {{key: string, score: number, fields: Record<string, unknown>, highlights?: Snippet[]}} Hit */
/** @typedef {{campaign: string, article: string, version: string, score: number}} Match */

const TYPING_PAUSE_MS = 60;
const MOST_FACETS = 6;

const picker = /** @type {HTMLSelectElement} */ (document.getElementById("namespace"));
const token = /** @type {HTMLInputElement} */ (document.getElementById("token"));
const problem = /** @type {HTMLElement} */ (document.getElementById("problem"));
const [nav, main] = [document.getElementsByTagName("nav")[0], document.getElementsByTagName("main")[0]];

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Partial<HTMLElementTagNameMap[Tag]>} properties
 * @param {Child[]} children
 */
function make(tag, properties = {}, ...children) {
  const element = document.createElement(tag);
  Object.assign(element, properties);
  element.append(...children.map((child) => (child instanceof Node ? child : String(child))));
  return element;
}

/** @param {Child[]} children */
const faint = (...children) => make("span", { className: "faint" }, ...children);

/** @param {string[]} headings @param {Child[][]} rows */
function table(headings, rows) {
  const head = make("tr", {}, ...headings.map((heading) => make("th", {}, heading)));
  const body = rows.map((row) => make("tr", {}, ...row.map((cell) => make("td", {}, cell))));
  return make("table", {}, ...(headings.length ? [head] : []), ...body);
}

/** @param {Record<string, Child>} named */
function figures(named) {
  const each = Object.entries(named).map(([name, value]) => make("div", {}, make("b", {}, value), faint(name)));
  return make("div", { className: "figures" }, ...each);
}

/** @param {number} bytes */
function size(bytes) {
  const power = Math.min(4, Math.floor(Math.log2(Math.max(bytes, 1)) / 10));
  return `${(bytes / 1024 ** power).toFixed(power ? 1 : 0)} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

/** @param {unknown} value */
const shown = (value) => (typeof value === "string" ? value : JSON.stringify(value ?? undefined) ?? "");

/** A 64-bit integer keeps its digits. @param {string} _ @param {unknown} value @param {{source?: string}} [text] */
function exactly(_, value, text) {
  const isRounded = Number.isInteger(value) && !Number.isSafeInteger(value) && text?.source;
  return isRounded ? /** @type {any} */ (JSON).rawJSON(text.source) : value;
}

/** @param {string} path @param {object} [body] @returns {Promise<any>} */
async function api(path, body) {
  const url = path.startsWith("v1/") ? path : `v1/namespaces/${encodeURIComponent(picker.value)}${path}`;
  const headers = token.value ? { authorization: `Bearer ${token.value.trim()}` } : undefined;
  const response = await fetch(url, { method: body ? "POST" : "GET", headers, body: JSON.stringify(body) });
  const reply = JSON.parse(await response.text(), exactly);
  token.hidden &&= response.status !== 401;
  if (!response.ok) throw new Error(reply.error.message);
  return reply;
}

/** @type {WeakMap<HTMLElement, object>} */
const newest = new WeakMap();

/** Of several under way, the one that began last is shown. @param {HTMLElement} place @param {() => Promise<Child[]>} content */
async function fill(place, content) {
  const turn = {};
  newest.set(place, turn);
  const outcome = await content().catch((/** @type {Error} */ error) => error);
  if (newest.get(place) !== turn) return;
  problem.hidden = !(outcome instanceof Error);
  problem.textContent = outcome instanceof Error ? outcome.message : "";
  place.replaceChildren(make("div", {}, ...(outcome instanceof Error ? [] : outcome)));
}

/** Offsets count UTF-8 bytes. @param {Snippet} highlight */
function marked({ text, offsets }) {
  const bytes = new TextEncoder().encode(text);
  const cuts = [0, ...offsets.flatMap(({ start, end }) => [start, end]), bytes.length];
  const pieces = cuts.slice(1).map((end, at) => new TextDecoder().decode(bytes.subarray(cuts[at], end)));
  return pieces.map((piece, at) => (at % 2 ? make("mark", {}, piece) : piece));
}

/** @param {Hit} hit @param {Field[]} texts */
function article({ key, score, fields, highlights = [] }, texts) {
  const [title, ...rest] = texts
    .map(({ name }) => ({ name, highlight: highlights.find(({ field }) => field === name) }))
    .filter(({ name, highlight }, at) => highlight || (at < 2 && fields[name] !== undefined))
    .map(({ name, highlight }) => (highlight ? marked(highlight) : [shown(fields[name]).slice(0, 240)]));
  const all = table([], Object.entries(fields).map(([name, value]) => [faint(name), shown(value)]));
  const details = make("details", {}, make("summary", {}, `${key} · score ${score.toFixed(2)}`), all);
  return make("article", {}, make("h3", {}, ...(title ?? [key])), ...rest.map((it) => make("p", {}, ...it)), details);
}

async function search() {
  /** @type {{fields: Field[]}} */
  const { fields } = await api("/schema");
  const texts = fields.filter(({ type }) => type === "text");
  const isTitle = (/** @type {Field} */ { name }) => Number(/^(title|name)$/i.test(name));
  texts.sort((one, other) => isTitle(other) - isTitle(one));
  const facets = fields.filter((it) => it.filterable && it.type !== "timestamp" && !isTitle(it)).slice(0, MOST_FACETS);
  const box = make("input", { type: "search", placeholder: "Search", ariaLabel: "Search", autofocus: true });
  const [syntax, results] = [make("input", { type: "checkbox" }), make("div")];
  /** @type {Map<string, unknown>} */
  const chosen = new Map();

  /** @param {string} field @param {{value: unknown, count: number}} bucket */
  function choice(field, { value, count }) {
    const onclick = () => (chosen.delete(field) || chosen.set(field, value)) && ask();
    const button = make("button", { onclick }, chosen.has(field) ? `✕ ${shown(value)}` : shown(value));
    return make("div", { className: "row" }, button, faint(count));
  }
  const ask = () =>
    fill(results, async () => {
      const words = syntax.checked ? { query: box.value } : { text: box.value, prefix_last: true };
      const filters = [...chosen].map(([field, value]) => ({ in: { field, values: [value] } }));
      const reply = await api("/search", {
        ...(box.value.trim() && words),
        ...(filters.length && { filter: { and: filters } }),
        aggregations: Object.fromEntries(facets.map(({ name }) => [name, { terms: { field: name, limit: 6 } }])),
        count: true,
        highlight: true,
      });
      const side = facets.flatMap(({ name }) => {
        /** @type {{value: unknown, count: number}[]} */
        const buckets = reply.aggregations[name].buckets;
        const narrows = chosen.has(name) || buckets.some(({ count }) => count > 1);
        return narrows ? [make("h2", {}, name), ...buckets.map((bucket) => choice(name, bucket))] : [];
      });
      const summary = make("p", {}, faint(`${reply.total.toLocaleString()} found in ${reply.took_ms} ms`));
      const hits = make("div", {}, summary, ...reply.hits.map((/** @type {Hit} */ hit) => article(hit, texts)));
      return [make("div", { className: "columns" }, hits, make("aside", {}, ...side))];
    });
  let timer = 0;
  box.oninput = syntax.onchange = () => {
    clearTimeout(timer);
    timer = window.setTimeout(ask, TYPING_PAUSE_MS);
  };
  void ask();
  return [box, make("label", { className: "faint" }, syntax, " Query language"), results];
}

async function schema() {
  const { version, key, matching, fields } = await api("/schema");
  const options = ["type", "repeated", "stored", "indexed", "filterable", "analyzer", "weight", "dimensions"];
  const cell = (/** @type {unknown} */ value) => (value === true ? "✓" : shown(value || undefined));
  const rows = fields.map((/** @type {Field} */ field) => [field.name, ...options.map((it) => cell(field[it]))]);
  return [figures({ version, key, matching: matching ? "on" : "off" }), make("h2", {}, "Fields"), table(["name", ...options], rows)];
}

async function catalog() {
  const [described, listed, log] = await Promise.all(["", "/catalog/segments", "/catalog/log?limit=30"].map((it) => api(it)));
  /** @type {{id: string, bytes: number, live_documents: number, dead_documents: number}[]} */
  const segments = listed.segments;
  const largest = Math.max(...segments.map(({ bytes }) => bytes));
  const rows = segments.map(({ id, bytes, live_documents: live, dead_documents: dead }) => {
    const [bar, living] = [make("div", { className: "bar" }), make("span")];
    bar.style.width = `${(100 * bytes) / largest}%`;
    living.style.width = `${100 - (100 * dead) / Math.max(live + dead, 1)}%`;
    bar.append(living);
    return [id, size(bytes), live.toLocaleString(), dead.toLocaleString(), bar];
  });
  /** @type {{generation: number, created: string, changes: string[]}[]} */
  const generations = log.generations;
  const changes = (/** @type {string[]} */ lines) => make("div", {}, ...lines.map((line) => make("div", {}, line)));
  /** @type {{name: string, message: string}[]} */
  const conditions = described.conditions;
  return [
    figures({
      generation: described.generation,
      documents: described.documents.toLocaleString(),
      size: size(described.bytes),
      reclaimable: size(described.reclaimable_bytes),
    }),
    ...conditions.map(({ name, message }) => make("p", { className: "bad" }, `${name}: ${message}`)),
    make("h2", {}, "Segments"),
    table(["ID", "size", "live", "dead", "to scale, with the dead in red"], rows),
    make("h2", {}, "Generations"),
    table(["number", "created", "changes"], generations.map((it) => [it.generation, new Date(it.created).toLocaleString(), changes(it.changes)])),
  ];
}

async function campaigns() {
  const [list, matches] = [make("div"), make("div")];
  /** @param {string} id */
  const matchesOf = async (id) => {
    /** @type {{matches: Match[], cursor?: string}} */
    const reply = await api(`/matches?campaign=${encodeURIComponent(id)}`);
    const rows = reply.matches.map(({ article, version, score }) => [article, version, score.toFixed(2)]);
    return [make("h2", {}, `${reply.cursor ? "First matches" : "Matches"} of ${id}`), table(["article", "version", "score"], rows)];
  };
  /** @param {string} after @returns {Promise<Child[]>} */
  const page = async (after) => {
    /** @type {{campaigns: {id: string, query?: unknown, filter?: unknown, min_score?: number}[], cursor?: string}} */
    const reply = await api(`/campaigns?limit=15${after}`);
    if (!reply.campaigns.length) return [faint("No campaigns here. `ysearch campaign push` stores some.")];
    const rows = reply.campaigns.map(({ id, query, filter, min_score }) => {
      const button = make("button", { onclick: () => fill(matches, () => matchesOf(id)) }, id);
      return [button, shown(query), shown(filter), shown(min_score)];
    });
    const next = make("button", { onclick: () => fill(list, () => page(`&cursor=${reply.cursor}`)) }, "Next page");
    return [table(["campaign", "query", "filter", "least score"], rows), ...(reply.cursor ? [next] : [])];
  };
  list.append(make("div", {}, ...(await page(""))));
  return [list, matches];
}

async function cluster() {
  const { leader, claim, recovering, namespaces, unfinished_namespaces, members } = await api("v1/cluster");
  /** @param {{id: number, address: string, voter: boolean, problem?: string, open_groups: number, led_groups: number}} it */
  const row = (it) => {
    const role = it.id === leader ? "leader" : it.voter ? "voter" : "catching up";
    const state = it.problem ? make("span", { className: "bad" }, `down: ${it.problem}`) : role;
    return [it.id, it.address, state, it.open_groups, it.led_groups];
  };
  return [
    figures({ namespaces, "with work under way": unfinished_namespaces, "bucket claim": recovering ? "recovering" : claim ?? "none" }),
    make("h2", {}, "Control plane"),
    table(["member", "address", "state", "open groups", "led groups"], members.map(row)),
  ];
}

/** @type {Map<string, () => Promise<Child[]>>} */
const VIEWS = new Map(Object.entries({ Search: search, Schema: schema, Catalog: catalog, Campaigns: campaigns, Cluster: cluster }));

function show() {
  const wanted = location.hash.slice(1);
  const current = VIEWS.has(wanted) ? wanted : "Search";
  const link = (/** @type {string} */ name) => make("a", { href: `#${name}`, ariaCurrent: name === current ? "page" : null }, name);
  nav.replaceChildren(...[...VIEWS.keys()].map(link));
  return fill(main, async () => {
    if (!picker.value) {
      /** @type {{namespaces: {name: string}[]}} */
      const { namespaces } = await api("v1/namespaces");
      picker.replaceChildren(...namespaces.map(({ name }) => make("option", {}, name)));
    }
    if (!picker.value && current !== "Cluster") return [faint("No namespace yet. `ysearch push NAME FILE` makes one.")];
    return (VIEWS.get(current) ?? search)();
  });
}

token.value = sessionStorage.getItem("token") ?? "";
token.hidden = !token.value;
token.onchange = () => {
  sessionStorage.setItem("token", token.value);
  picker.replaceChildren();
  void show();
};
picker.onchange = window.onhashchange = show;
void show();
