import puppeteer from "puppeteer-core";

const { ENDPOINT, PROTOCOL, PAGE } = process.env;
const browser = await puppeteer.connect({ browserWSEndpoint: ENDPOINT, protocol: PROTOCOL });
const page = await browser.newPage();
page.setDefaultTimeout(300_000);
await page.goto(PAGE);
await page.type("#name", "Ada");
await page.click("#greet");
const greeting = await page.$eval("#greeting", (element) => element.textContent);
const picture = Buffer.from(await page.screenshot());
console.log(JSON.stringify({ version: await browser.version(), greeting, format: picture.toString("latin1", 1, 4) }));
await page.close();
await browser.disconnect();
