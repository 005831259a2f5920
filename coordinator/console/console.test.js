// Drives the console in headless Chromium. YSEARCH names the binary, and SCREENSHOTS a folder for pictures.

import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { after, before, test } from "node:test";

import { chromium } from "playwright-core";

const which = (name) => execFileSync("sh", ["-c", `command -v ${name}`], { encoding: "utf8" }).trim();
const MARKUP = `<img src=x onerror="document.title='run'"><script>document.title='run'</script> zebra & <b>co</b>`;
const BIG = "1678358612977389569";
const [binary, folder] = [process.env.YSEARCH ?? which("ysearch"), mkdtempSync(join(tmpdir(), "console-"))];
const environment = { YSEARCH_AUTH__KEYS_FILE: join(folder, "keys") };
const run = (words, input) => execFileSync(binary, words, { env: environment, input, encoding: "utf8" }).trim();
const faults = [];
let server, browser, page;

before(async () => {
  writeFileSync(environment.YSEARCH_AUTH__KEYS_FILE, "k".repeat(32));
  const sample = join(import.meta.dirname, "../../examples/articles.jsonl");
  server = spawn(binary, ["serve", "--listen", "127.0.0.1:0", "--data", folder, "--load", sample], { env: environment });
  for await (const line of createInterface(server.stderr)) {
    environment.YSEARCH_SERVER = line.match(/ready at (.*)/)?.[1];
    if (environment.YSEARCH_SERVER) break;
  }
  environment.YSEARCH_TOKEN = run(["token", "create", "--right", "admin", "--namespace", "*"]);
  const text = JSON.stringify(MARKUP);
  run(["push", "articles", "-"], `{"id": "raft-log", "_deleted": true}\n{"id": ${text}, "title": ${text}, "year": ${BIG}}`);
  run(["campaign", "push", "articles", "-"], `{"id": "votes", "query": "vote leader"}\n{"id": ${text}, "query": "zebra"}`);
  browser = await chromium.launch({ executablePath: which("chromium") });
  page = await browser.newPage({ viewport: { width: 1180, height: 760 } });
  page.on("pageerror", (error) => faults.push(error));
  page.on("console", (message) => /policy|trusted/i.test(message.text()) && faults.push(message.text()));
});

after(async () => {
  await browser?.close();
  await new Promise((ended) => server.on("exit", ended).kill());
  rmSync(folder, { recursive: true });
});

async function shows(text, picture) {
  await page.getByText(text).first().waitFor({ state: "attached" });
  if (process.env.SCREENSHOTS && picture) await page.screenshot({ path: join(process.env.SCREENSHOTS, `${picture}.png`) });
  assert.deepEqual([faults, await page.title(), await page.locator("main img, main script").count()], [[], "ysearch", 0]);
}

test("it asks for a token, and then lists the documents", async () => {
  assert.equal((await page.goto(environment.YSEARCH_SERVER)).status(), 401);
  await shows("Bearer TOKEN");
  await page.getByLabel("Token").fill(environment.YSEARCH_TOKEN);
  await page.keyboard.press("Enter");
  await shows("20 found");
});

test("typing searches, and a facet narrows", async () => {
  await page.getByRole("searchbox").pressSequentially("leader elec");
  await page.locator("mark", { hasText: "election" }).first().waitFor();
  await shows("Leader election in Raft", "search");
  await page.getByRole("searchbox").fill("");
  await shows("20 found");
  const facet = page.locator(".row", { hasText: "consensus" }).first();
  const count = await facet.locator("span").textContent();
  await facet.getByRole("button").click();
  await shows(new RegExp(`^${count} found`));
  await page.getByRole("button", { name: "✕" }).click();
});

test("markup shows as text, and a large integer keeps its digits", async () => {
  await page.getByRole("searchbox").fill("zebra");
  await shows(/^1 found/, "markup");
  assert.equal(await page.locator("article h3").textContent(), MARKUP);
  await shows(BIG);
});

test("each other view has its content", async () => {
  for (const [view, text] of Object.entries({ Schema: "unicode-simple-v1", Catalog: "supersede 1", Cluster: "leader", Campaigns: MARKUP })) {
    await page.getByRole("link", { name: view }).click();
    await page.locator("main table").getByText(text).first().waitFor();
    await shows(text, view.toLowerCase());
  }
  await page.getByRole("button", { name: "votes" }).click();
  await shows("raft-elections", "campaigns");
});
